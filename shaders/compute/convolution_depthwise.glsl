{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% include "include/picture_output.glsl" %}
{% set pixels = range(constants.PIXELS) %}
// Depthwise convolution. A thread computes PIXELS neighbours in a row for one quad of channels, and they share loads.

const int PASSES_IN_A_ROW = WINDOW_X / TAPS;

void main() {
    int batch = GROUP * THREADS + THREAD;
    int quad = take(batch, OUTPUT_QUADS), left = take(batch, ROW_TILES) * PIXELS, y = take(batch, OUTPUT_Y);
    if (batch >= BATCH) return;

    {% for p in pixels %}
    vec4 sum{{ p }} = vec4(0);
    {% endfor %}
    for (int step = 0; step < WINDOW_Y * PASSES_IN_A_ROW; step++) {
        int tap_y = step;
        int shift = take(tap_y, PASSES_IN_A_ROW) * TAPS * DILATION_X, row = input_row(y, tap_y);
        {% for offset in offsets %}
        vec4 x{{ offset }} = load_input(batch, row, input_column(left, shift + {{ offset }}), quad);
        {% endfor %}
        {% for t in range(constants.TAPS) %}
        vec4 w{{ t }} = load_weights((step * TAPS + {{ t }}) * OUTPUT_QUADS + quad);
        {% for p in pixels %}
        sum{{ p }} = fma(w{{ t }}, x{{ p * constants.STRIDE_X + t * constants.DILATION_X }}, sum{{ p }});
        {% endfor %}
        {% endfor %}
    }
    {% for p in pixels %}
    store_output(sum{{ p }}, batch, y, left + {{ p }}, 0, quad, true);
    {% endfor %}
}
