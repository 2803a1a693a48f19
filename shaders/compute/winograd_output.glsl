{% include "include/kernel.glsl" %}
{% include "include/picture_output.glsl" %}
{% from "include/winograd.glsl" import mixture, find_tile %}
{% set height, width = rows.shape[1], columns.shape[1] %}
// From the sums at Winograd's points back to a tile of results.
void main() {
{% include "include/grid.glsl" %}
{{ find_tile() }}
    {% for own in shares %}
    if (share == {{ loop.index0 }}) {
        {% for y in range(height) %}
        {% for x in range(width) %}
        vec4 sum{{ y }}_{{ x }} = load_sums({{ y * width + x }}, 0, tile, quad);
        {% endfor %}
        {% for x in own %}
        vec4 along{{ y }}_{{ x }} ={{ mixture(columns[x], "sum%d_%%d" % y) }};
        {% endfor %}
        {% endfor %}
        {% for x in own %}{% for row in rows %}
        store_output({{ mixture(row, "along%%d_%d" % x) }}, batch, top + {{ loop.index0 }}, left + {{ x }}, 0, quad, inside);
        {% endfor %}{% endfor %}
    }
    {% endfor %}
}
