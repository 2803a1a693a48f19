{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% include "include/picture_output.glsl" %}
{% from "include/row_input.glsl" import load_row %}
{% set pixels, quads = range(constants.PIXELS), range(constants.QUADS) %}
{% set terms = range(constants.TAPS * constants.LANES) %}
{% macro product(p, q, t) %}
{% set offset = p * constants.STRIDE_X + t // constants.LANES * constants.DILATION_X %}
        sum{{ p }}_{{ q }} = fma(w{{ t }}_{{ q }}, vec4(x{{ offset }}[{{ t % constants.LANES }}]), sum{{ p }}_{{ q }});
{% endmacro %}
// Convolution with no shared memory and a large tile of sums in each thread: for software, and for narrow layers.
// A thread computes PIXELS neighbours in a row for QUADS quads of output channels. The template writes the tile
// out, because Mesa does not unroll a loop of this size.

const int PASSES_IN_A_ROW = WINDOW_X / TAPS;
const int WEIGHTS_IN_A_STEP = TAPS * LANES * QUADS;

void main() {
    // Neighbouring threads share whichever is the larger, the weights or the picture, so that it is read once.
    int part = GROUP * THREADS + THREAD;
    {% if pixels_first %}
    int y = take(part, OUTPUT_Y * ROW_TILES), block = take(part, BLOCKS);
    {% else %}
    int block = take(part, BLOCKS), y = take(part, OUTPUT_Y * ROW_TILES);
    {% endif %}
    int left = take(y, ROW_TILES) * PIXELS, channel_group = take(part, CHANNEL_GROUPS), batch = take(part, BATCH);
    bool inside = part < PARTS;
    part = PARTS > 1 ? min(part, PARTS - 1) : 0;
    int weight_set = {{ "batch" if weights_by_batch else "channel_group" }};
    int first_weight = (weight_set * BLOCKS + block) * STEPS * WEIGHTS_IN_A_STEP;

    {% for p in pixels %}{% for q in quads %}
    vec4 sum{{ p }}_{{ q }} = vec4(0);
    {% endfor %}{% endfor %}

    {# llvmpipe runs a loop's whole body once more after a test at its start has failed, which a short sum would feel. #}
    {% set tests_last = constants.PARTS == 1 and constants.STEPS <= 32 %}
    int step = part * PART_STEPS, end = min(step + PART_STEPS, STEPS);
    {{ "do" if tests_last else "for (; step < end; step++)" }} {
        int tap_y = step;
        int quad = take(tap_y, INPUT_QUADS), shift = take(tap_y, PASSES_IN_A_ROW) * TAPS * DILATION_X;
        int row = input_row(y, tap_y), at = first_weight + step * WEIGHTS_IN_A_STEP;
{{ load_row("x", "row", "shift", "quad", offsets, along_rows, constants, constants.INPUTS > 4) | indent(8, first=True) }}
        {% if not fetches_first %}
        // Each weight is used up as it comes, which leaves a GPU registers for more threads.
        {% for t in terms %}{% for q in quads %}
        vec4 w{{ t }}_{{ q }} = load_weights(at + {{ t * constants.QUADS + q }});
        {% for p in pixels %}{{ product(p, q, t) }}{% endfor %}
        {% endfor %}{% endfor %}
        {% else %}
        // Fetches first, then whole dot products for two pixels at a time: that much stays in the CPU's registers.
        {% for q in quads %}
        {% for t in terms %}
        vec4 w{{ t }}_{{ q }} = load_weights(at + {{ t * constants.QUADS + q }});
        {% endfor %}
        {% for pair in pixels | batch(2) %}{% for t in terms %}{% for p in pair %}{{ product(p, q, t) }}{% endfor %}{% endfor %}{% endfor %}
        {% endfor %}
        {% endif %}
    }{{ " while (++step < end);" if tests_last }}

    {% for p in pixels %}{% for q in quads %}
    store_output(sum{{ p }}_{{ q }}, part * BATCH + batch, y, left + {{ p }}, channel_group, block * QUADS + {{ q }}, inside);
    {% endfor %}{% endfor %}
}
