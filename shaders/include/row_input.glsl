{# The inputs of one step of a row tile, as `<name><offset>`. It reads `batch`, `channel_group` and `left`. #}
{% macro load_row(name, row, shift, quad, offsets, along_rows, constants, ragged) %}
{% if along_rows %}
{% for plane in range(along_rows.planes) %}{% for at in along_rows.quads %}
vec4 {{ name }}_{{ plane }}_{{ at - along_rows.quads[0] }} = load_along_row(batch, {{ plane }}, {{ row }}, left, {{ at }});
{% endfor %}{% endfor %}
{% for offset in offsets %}
vec4 {{ name }}{{ offset }} = as_input(vec4(
    {%- for lane in range(4) %}
    {% set channel = [lane, constants.INPUTS - 1] | min %}
    {% set at = (offset - constants.PAD_X) * along_rows.floats + channel % along_rows.floats %}
    {{- name }}_{{ channel // along_rows.floats }}_{{ at // 4 - along_rows.quads[0] }}[{{ at % 4 }}]{{ ", " if not loop.last }}
    {%- endfor %}), batch, {{ row }}, input_column(left, {{ offset }}), 0);
{% endfor %}
{% else %}
{% for offset in offsets %}
vec4 {{ name }}{{ offset }} = load_input(batch, {{ row }}, input_column(left, {{ shift }} + {{ offset }}), channel_group * INPUT_QUADS + {{ quad }});
{% if ragged %}
{{ name }}{{ offset }} = real_lanes({{ name }}{{ offset }}, {{ quad }});
{% endif %}
{% endfor %}
{% endif %}
{% endmacro %}
