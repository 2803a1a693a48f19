#version 330
// Averages what is behind a mask into a smaller picture, with its weight in alpha. Leaving the subject out keeps its
// colours from spreading into a halo.
uniform sampler2D picture, mask;
uniform vec2 spacing;  // Between taps.
in vec2 uv;
out vec4 pixel;

void main() {
    vec3 sum = vec3(0);
    {% for y in range(taps) %}{% for x in range(taps) %}
    sum += textureLod(picture, uv + spacing * (vec2({{ x }}, {{ y }}) - {{ (taps - 1) / 2 }}), 0.0).rgb;
    {% endfor %}{% endfor %}
    pixel = vec4(sum / {{ taps * taps }}.0, 1) * max(1.0 - textureLod(mask, uv, 0.0).r, 0.002);
}
