#version 330
// Each pixel's depth, and the least depth around it.
uniform sampler2D survey;
uniform vec2 pixel_size;
in vec2 uv;
out vec2 depths;
{% include "following/motion.glsl" %}

void main() {
    depths = textureLod(survey, uv, 0.0).xx;
    for (int i = 0; i < 4; i++) depths.y = min(depths.y, textureLod(survey, uv + BESIDE[i] * pixel_size, 0.0).x);
}
