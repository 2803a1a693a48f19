#version 330
// One rectangle an instance, in pixels from the top left.
uniform vec2 target_size;

in vec4 rect, region, color;
out vec2 coordinate;
flat out vec4 tint;

void main() {
    vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1);
    vec2 place = (rect.xy + corner * rect.zw) / target_size;
    gl_Position = vec4(place.x * 2.0 - 1.0, 1.0 - place.y * 2.0, 0, 1);
    coordinate = region.xy + corner * region.zw;
    tint = color;
}
