#version 330
{% include "include/conversion.glsl" %}
uniform {{ {"float": "", "int": "i", "uint": "u"}[scalar] }}samplerBuffer source;
uniform vec2 corner;  // Of the viewport.
out vec4 pixel;

vec4 fetch(ivec2 place) {
    int address = steps.w + place.x * steps.x + place.y * steps.y;
    vec4 values = vec4(0);
    {% for channel in range(channels) %}
    values[{{ channel }}] = float(texelFetch(source, address + {{ channel }} * steps.z).x);
    {% endfor %}
    return values;
}

void main() {
    bool shown;
    vec4 values = resample(gl_FragCoord.xy - corner, shown) * scale + bias;
    pixel = shown ? convert_color(selected(values)) : fill;
}
