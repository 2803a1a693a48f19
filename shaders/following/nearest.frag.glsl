#version 330
// Each pixel's depth, and the least depth around it. A model paints a thing a little beyond its outline.
uniform sampler2D survey;
uniform vec2 pixel_size;
in vec2 uv;
out vec2 depths;

void main() {
    depths = textureLod(survey, uv, 0.0).xx;
    {% for x, y in [(-2, -1), (1, -2), (2, 1), (-1, 2)] %}
    depths.y = min(depths.y, textureLod(survey, uv + pixel_size * vec2({{ x }}, {{ y }}), 0.0).x);
    {% endfor %}
}
