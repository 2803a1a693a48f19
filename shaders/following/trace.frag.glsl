#version 330
// Takes each place of a marked picture one step of flow onward: its offset, whether it still looks as it did, and
// whether it has been lost.
uniform sampler2D flow, trace, verdict, now, marked;
in vec2 uv;
out vec4 motion;
{% include "following/likeness.glsl" %}

void main() {
    vec4 earlier = textureLod(trace, uv, 0.0);
    // The flow leads backward from the new picture, so the place that leads here is found by iteration.
    vec2 start = uv + earlier.xy, last_step = vec2(0);
    for (int i = 0; i < 3; i++) last_step = textureLod(flow, start - last_step, 0.0).xy;
    vec2 offset = earlier.xy - last_step;
    float alike = likeness(textureLod(marked, uv, 0.0).rgb, textureLod(now, uv + offset, 0.0).rgb);
    motion = vec4(offset, is_inside(uv + offset) ? alike : 0.0, max(earlier.a, texelFetch(verdict, ivec2(0), 0).a));
}
