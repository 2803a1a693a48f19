#version 430
{% for name in extensions %}
#extension {{ name }} : require
{% endfor %}
// The preamble of every planned kernel: its sizes, its accessors and its fused expressions.
{% set prefixes = {"float": "", "int": "i", "uint": "u"} %}
{% macro parameters(coordinates) %}{% for name in coordinates %}int {{ name }}{{ ", " if not loop.last }}{% endfor %}{% endmacro %}
layout(local_size_x = {{ threads }}) in;

// A dispatch can be cut anywhere: each slice says which work group it starts from.
uniform int FIRST_GROUP;
#define GROUP (FIRST_GROUP + int(gl_WorkGroupID.x))
#define THREAD int(gl_LocalInvocationID.x)
// Divide THREAD only with these or with `take`. virgl cannot compile a signed division of it, and then runs nothing more.
#define UNSIGNED_OVER(a, b) int(uint(a) / uint(b))
#define UNSIGNED_REST(a, b) int(uint(a) % uint(b))
const int THREADS = {{ threads }};

{% for name in uniforms %}
uniform int {{ name }};
{% endfor %}
{% if table %}
// These are copied once, because llvmpipe reads a uniform lane by lane inside a loop.
uniform int SIZES[{{ table | length }}];
{% for name in table %}
int {{ name }} = SIZES[{{ loop.index0 }}];
{% endfor %}

// As `take`, for an index below 2^20 and an extent that is no constant. Integer division goes lane by lane.
int take_small(inout int index, int extent) {
    int rest = int((float(index) + 0.5) / float(extent)), digit = index - rest * extent;
    index = rest;
    return digit;
}
{% endif %}
{% for name, size in constants.items() %}
const int {{ name }} = {{ size }};
{% endfor %}

// Takes the lowest digit off a mixed-radix index.
int take(inout int index, int extent) {
    int rest = int(uint(index) / uint(extent)), digit = index - rest * extent;
    index = rest;
    return digit;
}

{% include "include/functions.glsl" %}

{% if stages is defined %}
int own_quad;  // Among the quads that a thread stores.
{% endif %}
{% for a in accessors %}
{% set vector, halves = prefixes[a.scalar] ~ "vec4", a.view.storage.halves %}
{% if a.through_texture %}
layout(binding = {{ a.binding }}) uniform {{ prefixes[a.scalar] }}samplerBuffer {{ a.name }}_data;
#define {{ a.name }}_item(index) texelFetch({{ a.name }}_data, index){{ ".x" if a.width == 1 }}
{% else %}
layout(std430, binding = {{ a.binding }}) {{ "writeonly" if a.writes else "readonly" }} restrict buffer {{ a.name }}_block {
    {{ (("uint", "uvec2") if halves else (a.scalar, vector))[a.width // 4] }} {{ a.name }}_data[];
};
{% if a.writes or not halves %}
#define {{ a.name }}_item(index) {{ a.name }}_data[index]
{% elif a.width == 4 %}
#define {{ a.name }}_item(index) from_halves({{ a.name }}_data[index])
{% else %}
#define {{ a.name }}_item(index) unpackHalf2x16({{ a.name }}_data[(index) >> 1] >> 16 * ((index) & 1)).x
{% endif %}
{% endif %}
{% if a.writes %}
void store_{{ a.name }}({{ vector }} value, {{ parameters(a.coordinates) }}) {
    int address = {{ a.address }};
    {{ a.name }}_item(address) = {{ "to_halves(value)" if halves else "value.x" if a.width == 1 else "value" }};
    {% for lane in range(1, a.lanes) if a.width == 1 %}
    if ({{ lane }} <= {{ a.last_lane or 3 }}) {{ a.name }}_item(address + {{ lane * a.lane_stride }}) = value[{{ lane }}];
    {% endfor %}
}
{% else %}
{{ vector }} {{ "fetch" if a.staged else "load" }}_{{ a.name }}({{ parameters(a.coordinates) }}) {
    int address = {{ a.address }};
    {{ vector }} value = {{ vector }}({{ a.name }}_item(address));
    {% for lane in range(1, a.lanes) if a.width == 1 %}
    value[{{ lane }}] = {{ a.name }}_item(address + min({{ lane }}, {{ a.last_lane or 3 }}) * {{ a.lane_stride }});
    {% endfor %}
    return value;
}
{% if a.staged %}
shared vec4 {{ a.name }}_staged[{{ a.staged[1] }}];
vec4 load_{{ a.name }}({{ parameters(a.coordinates) }}) { return {{ a.name }}_staged[{{ a.staged[0] }}]; }
{% endif %}
{% endif %}

{% endfor %}
{% for e in expressions %}
{% if e.kind is defined %}
{% include "include/inlined.glsl" %}
{% else %}
{{ e.result_type }} {{ e.name }}({{ e.given_type ~ " given, " if e.given_type }}{{ parameters(e.coordinates) }}) {
    {% for s in e.statements %}
    {{ s.type }} {{ s.name }} = {{ s.function }}({{ s.arguments | join(", ") }});
    {% endfor %}
    return {{ e.result }};
}
{% endif %}

{% endfor %}
