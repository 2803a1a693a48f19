{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% include "include/picture_output.glsl" %}
{% set pixels, taps = range(constants.PIXELS), range(constants.WINDOW_X) %}
{% set take = "take_small" if table else "take" %}
// Depthwise convolution for software, where loads are dear and so are loops. A thread computes a patch of ROWS by
// PIXELS results for one quad of channels, and loads each weight and each input once.

{% if pooling %}
// Four sums make the pooled result at `y` and `x`.
void store_pooled(vec4 a, vec4 b, vec4 c, vec4 d, int batch, int y, int x, int quad, bool inside) {
    inside = inside && y < RESULT_Y >> 1 && x < RESULT_X >> 1;
    y = min(y, (RESULT_Y >> 1) - 1), x = min(x, (RESULT_X >> 1) - 1);
    a = op_{{ pooling }}(finish(a, batch, 2 * y, 2 * x, quad), finish(b, batch, 2 * y, 2 * x + 1, quad));
    c = op_{{ pooling }}(finish(c, batch, 2 * y + 1, 2 * x, quad), finish(d, batch, 2 * y + 1, 2 * x + 1, quad));
    vec4 value = finish_pooled(op_{{ pooling }}(a, c), batch, y, x, quad);
    if (inside) store_result(value, batch, y, x, quad);
}

{% endif %}
void main() {
    int batch = GROUP * THREADS + THREAD;
    int quad = {{ take }}(batch, OUTPUT_QUADS), left = {{ take }}(batch, ROW_TILES) * PIXELS, top = {{ take }}(batch, COLUMN_TILES) * ROWS;
    bool inside = batch < BATCH;
    batch = min(batch, BATCH - 1);
    {% for tap in range(constants.WINDOW_Y * constants.WINDOW_X) %}
    vec4 w{{ tap }} = load_weights({{ tap }} * OUTPUT_QUADS + quad);
    {% endfor %}
    {% for row in row_offsets %}{% for offset in offsets %}
    vec4 x{{ row }}_{{ offset }} = load_input(batch, locate(top * STRIDE_Y + {{ row }} - PAD_Y, INPUT_Y, UPSAMPLING_Y), input_column(left, {{ offset }}), quad);
    {% endfor %}{% endfor %}

    {% for y in range(constants.ROWS) %}
    {% for i in range(constants.WINDOW_Y) %}{% for j in taps %}{% for p in pixels %}
    {{ "vec4 sum%d_%d =" % (y, p) if i == j == 0 else "sum%d_%d +=" % (y, p) }} w{{ i * constants.WINDOW_X + j }} * x{{ y * constants.STRIDE_Y + i * constants.DILATION_Y }}_{{ p * constants.STRIDE_X + j * constants.DILATION_X }};
    {% endfor %}{% endfor %}{% endfor %}
    {% for p in pixels %}
    {% if not pooling %}
    store_output(sum{{ y }}_{{ p }}, batch, top + {{ y }}, left + {{ p }}, 0, quad, inside);
    {% elif y is odd and p is odd %}
    store_pooled(sum{{ y - 1 }}_{{ p - 1 }}, sum{{ y - 1 }}_{{ p }}, sum{{ y }}_{{ p - 1 }}, sum{{ y }}_{{ p }}, batch, (top + {{ y }}) >> 1, (left + {{ p }}) >> 1, quad, inside);
    {% endif %}
    {% endfor %}
    {% endfor %}
}
