#version 430
layout(local_size_x = {{ group[0] }}, local_size_y = {{ group[1] }}) in;
layout(std430, binding = {{ binding }}) writeonly restrict buffer Tensor { {{ scalar }} elements[]; };
{% include "include/texture_source.glsl" %}
uniform int first_row;  // A conversion can be cut into bands of rows.

void main() {
    // Threads past the edge repeat its pixels. Under a branch, Mesa's software renderer reads uniforms slowly.
    ivec2 pixel = min(ivec2(gl_GlobalInvocationID.xy) + ivec2(0, first_row), picture_size - 1);
    vec4 values = channels_at(pixel);
    int address = steps.w + pixel.x * steps.x + pixel.y * steps.y;
    {% for channel in range(channels) %}
    elements[address + {{ channel }} * steps.z] = {{ scalar }}(values[{{ channel }}]);
    {% endfor %}
}
