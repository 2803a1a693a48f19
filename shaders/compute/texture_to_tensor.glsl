#version 430
layout(local_size_x = {{ group[0] }}, local_size_y = {{ group[1] }}) in;
layout(std430, binding = {{ binding }}) writeonly restrict buffer Tensor { {{ scalar }} elements[]; };
{% include "include/texture_source.glsl" %}

void main() {
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(pixel, picture_size))) return;
    vec4 values = channels_at(pixel);
    int address = steps.w + pixel.x * steps.x + pixel.y * steps.y;
    {% for channel in range(channels) %}
    elements[address + {{ channel }} * steps.z] = {{ scalar }}(values[{{ channel }}]);
    {% endfor %}
}
