#version 330
// A binomial filter of nine taps along one axis. The second axis divides by the weight that is in alpha.
uniform sampler2D picture;
uniform vec2 stride;
in vec2 uv;
out vec4 pixel;

void main() {
    vec4 sum = vec4(0);
    {% for weight in (1, 8, 28, 56, 70, 56, 28, 8, 1) %}
    sum += {{ weight }}.0 * textureLod(picture, uv + stride * {{ loop.index0 - 4 }}.0, 0.0);
    {% endfor %}
    pixel = sum / {{ "sum.a" if is_last else "256.0" }};
}
