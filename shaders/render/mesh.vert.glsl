#version 330
// Light is worked out at the corners, because on a software renderer every pixel's work comes out of the frame.
uniform mat4 view_projection, model;
uniform vec3 eye, tint, ambient;
uniform vec3 to_light[{{ lights }}], light_color[{{ lights }}];
uniform float gloss;
uniform bool lit;

in vec3 position, normal, color;
out vec3 shade;

void main() {
    vec4 world = model * vec4(position, 1);
    gl_Position = view_projection * world;
    shade = color * tint;
    if (!lit) return;

    vec3 facing = normalize(transpose(inverse(mat3(model))) * normal), to_eye = normalize(eye - world.xyz);
    vec3 diffuse = ambient * (0.85 + 0.15 * facing.y), highlight = vec3(0);
    for (int i = 0; i < {{ lights }}; i++) {
        diffuse += light_color[i] * max(dot(facing, to_light[i]), 0.0);
        highlight += light_color[i] * pow(max(dot(reflect(-to_light[i], facing), to_eye), 1e-3), 12.0);
    }
    shade = shade * diffuse + gloss * highlight;
}
