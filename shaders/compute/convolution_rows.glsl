{% include "include/kernel.glsl" %}
{% include "include/picture.glsl" %}
{% set pixels, quads = range(constants.PIXELS), range(constants.QUADS) %}
{% set terms = range(constants.TAPS * constants.LANES) %}
// Convolution for software renderers: no shared memory, and a large tile of sums in each thread.
// A thread computes PIXELS neighbours in a row for QUADS quads of output channels. The template writes the tile
// out, because Mesa does not unroll a loop of this size.

const int PASSES_IN_A_ROW = WINDOW_X / TAPS, PASSES = WINDOW_Y * PASSES_IN_A_ROW;
const int WEIGHTS_IN_A_STEP = TAPS * LANES * QUADS;

void main() {
    int batch = GROUP;
    int block = take(batch, BLOCKS), bundle = take(batch, BUNDLES);
    int y = take(batch, PICTURE_GROUPS) * THREADS + THREAD;
    int left = take(y, ROW_TILES) * PIXELS;
    int weight_set = {{ "batch" if weights_by_batch else "bundle" }};
    int first_weight = (weight_set * BLOCKS + block) * PASSES * INPUT_QUADS * WEIGHTS_IN_A_STEP;

    {% for p in pixels %}{% for q in quads %}
    vec4 sum{{ p }}_{{ q }} = vec4(0);
    {% endfor %}{% endfor %}

    for (int step = 0; step < PASSES * INPUT_QUADS; step++) {
        int tap_y = step;
        int quad = take(tap_y, INPUT_QUADS), shift = take(tap_y, PASSES_IN_A_ROW) * TAPS * DILATION_X;
        int row = input_row(y, tap_y), at = first_weight + step * WEIGHTS_IN_A_STEP;
        {% for offset in offsets %}
        vec4 x{{ offset }} = load_input(batch, row, input_column(left, shift + {{ offset }}), bundle * INPUT_QUADS + quad);
        if (INPUTS > 4) x{{ offset }} = real_lanes(x{{ offset }}, quad);
        {% endfor %}

        // Fetches first, then whole dot products for two pixels at a time: that much stays in the CPU's registers.
        {% for q in quads %}
        {% for t in terms %}
        vec4 w{{ t }}_{{ q }} = load_weights(at + {{ t * constants.QUADS + q }});
        {% endfor %}
        {% for pair in pixels | batch(2) %}{% for t in terms %}{% for p in pair %}
        {% set offset = p * constants.STRIDE_X + t // constants.LANES * constants.DILATION_X %}
        sum{{ p }}_{{ q }} = fma(w{{ t }}_{{ q }}, vec4(x{{ offset }}[{{ t % constants.LANES }}]), sum{{ p }}_{{ q }});
        {% endfor %}{% endfor %}{% endfor %}
        {% endfor %}
    }

    {% for p in pixels %}{% for q in quads %}
    store_output(sum{{ p }}_{{ q }}, batch, y, left + {{ p }}, bundle, block * QUADS + {{ q }}, y < OUTPUT_Y);
    {% endfor %}{% endfor %}
}
