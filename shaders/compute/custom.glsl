{% include "include/kernel.glsl" %}
{% macro number(value) %}{{ value if value is integer else "%.9e" % value }}{% endmacro %}
{% macro constant(name, value) %}
{% set type = "int" if (value if value is number else value[0]) is integer else "float" %}
{% if value is number %}
const {{ type }} {{ name }} = {{ number(value) }};
{% else %}
const {{ type }} {{ name }}[] = {{ type }}[]({% for each in value %}{{ number(each) }}{{ ", " if not loop.last }}{% endfor %});
{% endif %}
{% endmacro %}
{% for name, value in attributes.items() %}
{{ constant(name, value) }}
{%- endfor %}
{% for tensor in inputs + [result] %}
{{ constant(tensor.name ~ "_shape", tensor.shape or [1]) }}
{{- constant(tensor.name ~ "_size", tensor.size) }}
{%- endfor %}
{{ constant("result_strides", result.strides or [1]) }}
int coordinate(int index, int axis) {
    axis = clamp(axis, 0, result_shape.length() - 1);
    return int(uint(index) / uint(result_strides[axis]) % uint(result_shape[axis]));
}

// Every read is clamped, so that no index reaches another tensor's memory.
{% for tensor in inputs %}
{% set axes = range(tensor.shape | length) %}
{{ tensor.type }} read_{{ tensor.name }}({% for axis in axes %}int at{{ axis }}{{ ", " if not loop.last }}{% endfor %}) {
    return load_input{{ loop.index0 }}({% for extent in tensor.shape %}clamp(at{{ loop.index0 }}, 0, {{ extent - 1 }}){{ ", " if not loop.last }}{% endfor %}).x;
}
{% if axes | length != 1 %}
{{ tensor.type }} read_{{ tensor.name }}(int index) {
    uint place = uint(clamp(index, 0, {{ tensor.size - 1 }}));
    return load_input{{ loop.index0 }}({% for axis in axes %}int(place / {{ tensor.strides[axis] }}u % {{ tensor.shape[axis] }}u){{ ", " if not loop.last }}{% endfor %}).x;
}
{% endif %}
{% endfor %}

// The driver's messages then count lines as the user does.
#line 1
{{ source }}

void main() {
{% include "include/grid.glsl" %}
    {{ result.type }} computed = {{ result.type }}(compute(element));
    {% if "LAPS" in uniforms %}
    // A driver that has silently cut the user's loops short cuts this one too.
    int laps = 0;
    while (laps < LAPS) laps = 2 * laps + 1;
    if (laps < LAPS) computed = {{ "uintBitsToFloat(0x7fc00000u)" if result.type == "float" else result.type ~ "(0x80000000u)" }};
    {% endif %}
    store_result(finish({{ vector }}(computed), element), element);
}
