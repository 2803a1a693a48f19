#version 330
// One triangle that covers the viewport. What all pixels share is fetched here, once.
uniform sampler2D color_map, verdict;
uniform bool is_lost;
out vec2 uv;
{% if fills %}
flat out mat4 recolor;
{% endif %}
flat out float is_cut;

void main() {
    uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(uv * 2.0 - 1.0, 0, 1);
    {% if fills %}
    for (int i = 0; i < 4; i++) recolor[i] = texelFetch(color_map, ivec2(i, 0), 0);
    {% endif %}
    is_cut = is_lost ? 1.0 : texelFetch(verdict, ivec2(0), 0).a;
}
