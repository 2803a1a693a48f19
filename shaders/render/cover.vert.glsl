#version 330
// One triangle that covers the viewport, with each pixel's place in it from the bottom left.
out vec2 uv;

void main() {
    uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(uv * 2.0 - 1.0, 0, 1);
}
