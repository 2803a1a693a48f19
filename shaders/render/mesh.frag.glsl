#version 330
uniform float opacity, cutoff;
in vec3 shade;
out vec4 pixel;
{% if double_sided and lights %}
in vec3 back_shade;
{% endif %}
{% if textured %}
uniform sampler2D picture;
in vec2 coordinate;
{% endif %}

void main() {
    pixel = vec4(shade, {{ "opacity" if alpha_mode == "blend" else 1 }});
    {% if double_sided and lights %}
    if (!gl_FrontFacing) pixel.rgb = back_shade;
    {% endif %}
    {% if textured %}
    vec4 texel = texture(picture, coordinate);
    pixel.rgb *= texel.rgb;
    {% if alpha_mode == "mask" %}
    if (texel.a < cutoff) discard;
    {% elif alpha_mode == "blend" %}
    pixel.a *= texel.a;
    {% endif %}
    {% endif %}
}
