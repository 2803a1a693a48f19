#version 330
// Adds one step of flow to the way back to a marked picture: the offset, how sure it is, and whether a cut lies between.
uniform sampler2D flow, chain, verdict, now, marked;
in vec2 uv;
out vec4 motion;
{% include "following/likeness.glsl" %}

void main() {
    vec2 last_step = textureLod(flow, uv, 0.0).xy;
    vec4 earlier = textureLod(chain, uv + last_step, 0.0);
    vec2 offset = clamp(last_step + earlier.xy, -4.0, 4.0);
    float alike = likeness(textureLod(now, uv, 0.0).rgb, textureLod(marked, uv + offset, 0.0).rgb);
    motion = vec4(offset, alike, max(earlier.a, texelFetch(verdict, ivec2(0), 0).a));
}
