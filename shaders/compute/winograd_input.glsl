{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% from "include/winograd.glsl" import mixture, find_tile %}
// Winograd's transform of the input: along each row of a tile, then down each column in this thread's share.
void main() {
{% include "include/grid.glsl" %}
{{ find_tile() }}
    {% for own in shares %}
    if (share == {{ loop.index0 }}) {
        {% for y in range(rows | length) %}
        {% for x in range(columns | length) %}
        vec4 in{{ y }}_{{ x }} = load_input(batch, input_row(top, {{ y }}), input_column(left, {{ x }}), quad);
        {% endfor %}
        {% for x in own %}
        vec4 along{{ y }}_{{ x }} ={{ mixture(columns[x], "in%d_%%d" % y) }};
        {% endfor %}
        {% endfor %}
        {% for x in own %}{% for row in rows %}
        store_data({{ mixture(row, "along%%d_%d" % x) }}, {{ loop.index0 * columns | length + x }}, 0, tile, quad);
        {% endfor %}{% endfor %}
    }
    {% endfor %}
}
