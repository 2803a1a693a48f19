#version 330
// Averages a picture into a smaller one.
{% include "following/small.glsl" %}
in vec2 uv;
out vec4 pixel;

void main() { pixel = small(uv); }
