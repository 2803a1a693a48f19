#version 330
// Each rectangle comes six times, once for each corner of its two triangles. It is in pixels from the top left.
uniform vec2 target_size;

in vec4 rect, region, color;
out vec2 coordinate;
flat out vec4 tint;

void main() {
    int index = gl_VertexID % 6;
    vec2 corner = vec2((0x32 >> index) & 1, (0x2C >> index) & 1);
    vec2 place = (rect.xy + corner * rect.zw) / target_size;
    gl_Position = vec4(place.x * 2.0 - 1.0, 1.0 - place.y * 2.0, 0, 1);
    coordinate = region.xy + corner * region.zw;
    tint = color;
}
