#version 330
// Light is worked out at the corners, because on a software renderer every pixel's work comes out of the frame.
// That renderer takes both sides of a branch, so what a mesh does not need is left out of its program.
uniform mat4 to_clip;
uniform vec3 tint;
{% if lights %}
uniform mat3 turn_normal;
uniform vec3 ambient, to_light[{{ lights }}], light_color[{{ lights }}];
{% endif %}
{% if glossy %}
uniform mat4 model;
uniform vec3 eye;
uniform float gloss;
{% endif %}

in vec3 position, normal, color;
out vec3 shade;
{% if double_sided and lights %}
out vec3 back_shade;
{% endif %}
{% if textured %}
in vec2 uv;
out vec2 coordinate;
{% endif %}
{% for name, default in defaults.items() %}
{% if name in columns %}
in float {{ name }};
{% else %}
const float {{ name }} = {{ default }};
{% endif %}
{% endfor %}

// GLSL's normalize is undefined for a vector with no length.
vec3 direction(vec3 vector) {
    float square = dot(vector, vector);
    return square > 1e-36 && square < 1e36 ? vector * inversesqrt(square) : vec3(0);
}

float twelfth_power(float value) {
    float cube = value * value * value, sixth = cube * cube;
    return sixth * sixth;
}

{% include "include/heading.glsl" %}

{% if lights %}
vec3 lighted(vec3 paint, vec3 facing, vec4 place) {
    vec3 diffuse = ambient * (0.85 + 0.15 * facing.y);
    {% for i in range(lights) %}
    diffuse += light_color[{{ i }}] * max(dot(facing, to_light[{{ i }}]), 0.0);
    {% endfor %}
    vec3 result = paint * diffuse;
    {% if glossy %}
    vec3 mirrored = reflect(direction((model * place).xyz - eye), facing);
    {% for i in range(lights) %}
    result += gloss * light_color[{{ i }}] * twelfth_power(max(dot(mirrored, to_light[{{ i }}]), 1e-3));
    {% endfor %}
    {% endif %}
    return result;
}
{% endif %}

void main() {
    mat3 turn = heading(vec3(dx, dy, dz));
    vec4 place = vec4(turn * position * scale + vec3(x, y, z), 1);
    gl_Position = to_clip * place;
    {% if textured %}
    coordinate = uv;
    {% endif %}
    shade = color * tint * vec3(r, g, b);
    {% if lights %}
    vec3 facing = direction(turn_normal * (turn * normal));
    {% if double_sided %}
    back_shade = lighted(shade, -facing, place);
    {% endif %}
    shade = lighted(shade, facing, place);
    {% endif %}
}
