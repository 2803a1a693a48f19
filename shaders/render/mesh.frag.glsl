#version 330
in vec3 shade;
out vec4 pixel;
{% if textured %}
uniform sampler2D picture;
in vec2 coordinate;
{% endif %}

void main() {
    pixel = vec4(shade, 1);
    {% if textured %}
    vec4 texel = texture(picture, coordinate);
    if (texel.a < 0.5) discard;
    pixel.rgb *= texel.rgb;
    {% endif %}
}
