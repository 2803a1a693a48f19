#version 330
// Fills what was never painted, from nearby places of the same colour. Failing that, it takes the live picture through
// the colour map, or for a mask the nearest value.
{% include "following/result.glsl" %}
{% include "following/small.glsl" %}
uniform sampler2D marked, live;
uniform vec2 reach;  // It is a hundredth of the source's longer side, along each of its axes.
uniform vec2 motion_pixel;
flat in mat4 recolor;

const int TRIALS = 7;
const mat2 SPIRAL = 1.35 * mat2(-0.7374, 0.6755, -0.6755, -0.7374);  // It turns by the golden angle.

void main() {
    vec2 here = in_source(uv), spiral = vec2(2.5, 0);
    vec3 found = unfolded(textureLod(motion, here, 0.0));
    vec3 color = small(here).rgb;
    vec2 offset = found.xy;
    {% if is_mask %}
    vec4 nearest = painted(moved(offset));
    {% endif %}
    vec4 sum = vec4(0);
    vec3 borrowed = vec3(0);
    float left = 1.0, may_use = float(found.z >= 0.0 && is_cut < 0.5);
    float is_sure = {{ 1.0 if is_exact else 0.0 }};
    {% if is_exact %}
    // What was painted beside a nearer thing is right until that thing moves off. Then the colours must agree.
    for (int i = 0; i < 4; i++) {
        is_sure *= float(unfolded(textureLod(motion, here + BESIDE[i] * motion_pixel, 0.0)).z >= 0.0);
    }
    {% endif %}
    int trial = 0;
    do {
        vec2 place = moved(offset);
        vec3 marked_color = textureLod(marked, here + offset, 0.0).rgb;
        float weight = is_painted(place) ? may_use * max(is_sure, likeness(color, marked_color)) : 0.0;
        {% if is_discrete %}
        weight = round(weight);
        {% endif %}
        // Zero times an infinite value would be NaN.
        sum += weight > 0.0 ? left * weight * painted(place) : vec4(0);
        borrowed += trial > 0 ? left * weight * (color - marked_color) : vec3(0);
        left *= 1.0 - weight;
        offset = found.xy + spiral * reach;
        spiral = SPIRAL * spiral;
        may_use = 1.0;
        is_sure = 0.0;
    } while (++trial < TRIALS && left > 0.1 && is_cut < 0.5);

    {% if is_mask %}
    pixel = left > 0.0 ? sum + left * (is_cut > 0.5 ? recolor * vec4(color - 0.5, 1) : nearest) : sum;
    {% elif is_discrete %}
    pixel = left == 0.0 ? sum : is_cut > 0.5 ? vec4(0, 0, 0, 1) : painted(moved(found.xy));
    {% else %}
    pixel = sum + recolor * vec4(borrowed + left * (textureLod(live, here, 0.0).rgb - 0.5), left);
    {% endif %}
}
