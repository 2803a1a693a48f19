#version 330
// For devices with no compute shaders: each vertex is one element, caught by transform feedback.
{% include "include/texture_source.glsl" %}
flat out {{ scalar }} element;

void main() {
    ivec3 place = ivec3(gl_VertexID) / steps.xyz % ivec3(picture_size, {{ channels }});
    element = {{ scalar }}(channels_at(place.xy)[place.z]);
}
