#version 330
// Alpha is 1 if the picture is no more like the earlier one, moved, than it is like other parts of itself.
uniform sampler2D before, motion;
out vec4 verdict;
{% include "following/likeness.glsl" %}
{% include "following/motion.glsl" %}
{% include "following/small.glsl" %}

const int ACROSS = 12, DOWN = 8;

void main() {
    vec3 shift = vec3(0), last = vec3(0);
    float moved = 0.0, unrelated = 0.0, seen = 0.0;
    for (int i = 0; i < ACROSS * DOWN; i++) {
        int cell = i * 41 % (ACROSS * DOWN);  // One cell and the next are far apart.
        vec2 here = middle_of_pixel((vec2(cell % ACROSS, cell / ACROSS) + 0.5) / vec2(ACROSS, DOWN));
        vec3 found = unfolded(textureLod(motion, here, 0.0)), color = small(here).rgb;
        vec3 error = textureLod(before, here + found.xy, 0.0).rgb - color;
        float counts = float(is_inside(here + found.xy) && found.z >= 0.0);
        shift += counts * error;
        moved += counts * dot(error, error);
        unrelated += i > 0 ? counts * dot(color - last, color - last) : 0.0;
        seen += counts;
        last = color;
    }
    // A change of exposure shifts all colours alike, and is no cut unless it is a great one.
    moved -= 0.9 * dot(shift, shift) / max(seen, 1.0);
    verdict = vec4(0, 0, 0, seen < 0.15 * ACROSS * DOWN || moved > 0.12 * unrelated + 0.001 * seen);
}
