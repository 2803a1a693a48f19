#version 330
// Adds one step of flow to the way back to a marked picture: the offset, how sure it is, and whether a cut lies between.
uniform sampler2D flow, chain, verdict;
in vec2 uv;
out vec4 motion;

void main() {
    vec2 last_step = textureLod(flow, uv, 0.0).xy;
    vec4 earlier = textureLod(chain, uv + last_step, 0.0);
    motion = vec4(last_step + earlier.xy, 0, max(earlier.a, texelFetch(verdict, ivec2(0), 0).a));
}
