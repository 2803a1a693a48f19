{% set stages = true %}
{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% include "include/picture_output.glsl" %}
{% from "include/row_input.glsl" import load_row %}
{% set pixels, quads, steps = range(constants.PIXELS), range(constants.QUADS), range(constants.PART_STEPS) %}
{% set terms = range(constants.TAPS * constants.LANES) %}
// Convolution for llvmpipe, where shared memory at a constant index is free to read, but only outside any loop or branch.
// A work group copies the weights of QUADS quads of outputs there. Each thread then has its whole sums written out.

const int STAGED = PART_STEPS * TAPS * LANES * QUADS;
shared vec4 weights[STAGED];

{# With no loop, since llvmpipe would run its body once more than it needs to. virgl cannot compile a signed `min` of THREAD. #}
{% macro stage(array, count) %}
{% for start in range(0, count, threads) %}
    item = int(min(uint({{ start }} + THREAD), {{ count - 1 }}u));
    if (THREAD < {{ count - start }}) {{ array }}[item] = {{ caller() }};
{% endfor %}
{% endmacro %}
void main() {
    int part = GROUP;
    int block = take(part, BLOCKS), picture_group = take(part, PICTURE_GROUPS);
    int channel_group = take(part, CHANNEL_GROUPS), batch = take(part, BATCH);
    if (PARTS == 1) part = 0;
    int first_weight = (({{ "batch" if weights_by_batch else "channel_group" }} * BLOCKS + block) * PARTS + part) * STAGED;
    int item;
    {% call stage("weights", steps | length * terms | length * constants.QUADS) %}load_weights(first_weight + item){% endcall %}
    {% for a in accessors if a.staged %}
    {% call stage(a.name ~ "_staged", a.staged[1]) %}fetch_{{ a.name }}({{ "batch, 0, 0, " if "batch" in a.coordinates }}
    {{- "item" if a.staged[0] == "quad" else "min(block * QUADS + item, OUTPUT_QUADS - 1)" }}){% endcall %}
    {% endfor %}
    memoryBarrierShared();
    barrier();

    // A fetch is a call that spills every register, so all of them come first.
    int y = picture_group * THREADS + THREAD;
    int left = take(y, ROW_TILES) * PIXELS, tap_y, quad, shift, row;
    {% for step in steps %}
    tap_y = part * PART_STEPS + {{ step }};
    quad = take(tap_y, INPUT_QUADS), shift = take(tap_y, WINDOW_X / TAPS) * TAPS * DILATION_X, row = input_row(y, tap_y);
{{ load_row("step%dx" % step, "row", "shift", "quad", offsets, along_rows, constants, constants.INPUTS > 4) | indent(4, first=True) }}
    {%- endfor %}

    // Twelve or sixteen sums at a time stay in the CPU's registers.
    {% for some in quads | batch(4 // constants.PIXELS if constants.QUADS % 4 == 0 else [3 // constants.PIXELS, 1] | max) %}
    {% for step in steps %}{% for t in terms %}{% for q in some %}{% for p in pixels %}
    {% set offset = p * constants.STRIDE_X + t // constants.LANES * constants.DILATION_X %}
    {{ "vec4 sum%d_%d =" % (p, q) if step == t == 0 else "sum%d_%d +=" % (p, q) }} weights[{{ (step * terms | length + t) * constants.QUADS + q }}] * step{{ step }}x{{ offset }}[{{ t % constants.LANES }}];
    {% endfor %}{% endfor %}{% endfor %}{% endfor %}
    {% for q in some %}{% for p in pixels %}
    own_quad = {{ q }};
    store_output(sum{{ p }}_{{ q }}, part * BATCH + batch, y, left + {{ p }}, channel_group, block * QUADS + {{ q }}, true);
    {% endfor %}{% endfor %}
    {% endfor %}
}
