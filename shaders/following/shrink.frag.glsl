#version 330
// Averages a picture into a smaller one. Each tap is a linear filter's, and so covers four pixels.
uniform sampler2D picture;
uniform vec2 spacing;  // Between taps.
in vec2 uv;
out vec4 pixel;

void main() {
    pixel = vec4(0);
    {% for y in range(taps) %}{% for x in range(taps) %}
    pixel += textureLod(picture, uv + spacing * (vec2({{ x }}, {{ y }}) - {{ (taps - 1) / 2 }}), 0.0);
    {% endfor %}{% endfor %}
    pixel /= {{ taps * taps }}.0;
}
