#version 330
// Lays the part of a picture that a mask selects over a colour, or over another picture.
uniform sampler2D picture, mask;
{% if has_picture %}
uniform sampler2D behind;
uniform vec2 kept;  // It is the share of that picture's width and height that shows.
{% else %}
uniform vec4 color;
{% endif %}
in vec2 uv;
out vec4 pixel;

void main() {
    {% if has_picture %}
    vec4 color = textureLod(behind, (uv - 0.5) * kept + 0.5, 0.0);
    {% endif %}
    vec4 front = textureLod(picture, uv, 0.0);
    float share = clamp(textureLod(mask, uv, 0.0).r, 0.0, 1.0);
    // What is behind shows only as far as it is opaque, so that a cut-out has no fringe of its colour.
    float alpha = mix(color.a, front.a, share);
    pixel = vec4(mix(color.rgb, front.rgb, alpha > 0.0 ? share * front.a / alpha : 1.0), alpha);
}
