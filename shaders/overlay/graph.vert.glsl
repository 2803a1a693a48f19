#version 330
// One rectangle: left, top, width and height, as fractions of the target from its top left.
uniform vec4 area;

out vec2 place; // From 0 to 1, rightwards and upwards.

void main() {
    vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1);
    vec2 point = area.xy + corner * area.zw;
    gl_Position = vec4(point.x * 2.0 - 1.0, 1.0 - point.y * 2.0, 0, 1);
    place = vec2(corner.x, 1.0 - corner.y);
}
