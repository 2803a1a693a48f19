{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% from "include/winograd.glsl" import mixture, find_tile %}
// Winograd's transform of the input: along each row of a tile, then down each column.
void main() {
{% include "include/grid.glsl" %}
{{ find_tile() }}
    {% for y in range(rows | length) %}
    {% for x in range(columns | length) %}
    vec4 in{{ y }}_{{ x }} = load_input(batch, input_row(top, {{ y }}), input_column(left, {{ x }}), quad);
    {% endfor %}
    {% for column in columns %}
    vec4 along{{ y }}_{{ loop.index0 }} ={{ mixture(column, "in%d_%%d" % y) }};
    {% endfor %}
    {% endfor %}
    {% for x in range(columns | length) %}{% for row in rows %}
    store_data({{ mixture(row, "along%%d_%d" % x) }}, {{ loop.index0 * columns | length + x }}, 0, tile, quad);
    {% endfor %}{% endfor %}
}
