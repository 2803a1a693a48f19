#version 330
// Light is worked out at the corners, because on a software renderer every pixel's work comes out of the frame.
uniform mat4 view_projection, model;
uniform mat3 turn_normal;
uniform vec3 eye, tint, ambient;
uniform vec3 to_light[{{ lights }}], light_color[{{ lights }}];
uniform float gloss;
uniform bool lit;

in vec3 position, normal, color;
out vec3 shade;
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

// GLSL's normalize is undefined for a vector with no length. A flattened object's normals are not even finite.
vec3 direction(vec3 vector) {
    float square = dot(vector, vector);
    return square > 1e-36 && square < 1e36 ? vector * inversesqrt(square) : vec3(0);
}

// Turns -Z to the instance's heading.
mat3 heading() {
    vec3 ahead = vec3(dx, dy, dz);
    if (dot(ahead, ahead) < 1e-30) return mat3(1);
    // Things that move in the XY plane keep their backs to +Z, and so to a camera that looks at that plane.
    vec3 back = -normalize(ahead), side = cross(vec3({{ "0, 0, 1" if "dy" in columns and "dz" not in columns else "0, 1, 0" }}), back);
    side = dot(side, side) < 1e-12 ? vec3(1, 0, 0) : normalize(side);
    return mat3(side, cross(back, side), back);
}

void main() {
    mat3 turn = heading();
    vec4 world = model * vec4(turn * position * scale + vec3(x, y, z), 1);
    gl_Position = view_projection * world;
    {% if textured %}
    coordinate = uv;
    {% endif %}
    shade = color * tint * vec3(r, g, b);
    if (!lit) return;

    vec3 facing = direction(turn_normal * (turn * normal)), to_eye = direction(eye - world.xyz);
    vec3 diffuse = ambient * (0.85 + 0.15 * facing.y), highlight = vec3(0);
    for (int i = 0; i < {{ lights }}; i++) {
        diffuse += light_color[i] * max(dot(facing, to_light[i]), 0.0);
        highlight += light_color[i] * pow(max(dot(reflect(-to_light[i], facing), to_eye), 1e-3), 12.0);
    }
    shade = shade * diffuse + gloss * highlight;
}
