#version 330
// Moves a result to where its picture is now. What was never painted is taken from nearby places of the same colour,
// and failing that from the live picture through the colour map, or for a mask from the nearest value.
uniform sampler2D motion, result, marked, now, live;
uniform mat3x2 to_source;  // From a place in the result to the same in the source.
uniform mat3x2 to_window;  // And to a unit square, which is the part that the model saw.
uniform mat2 to_result;    // For offsets in the source.
uniform vec2 reach;        // It is a hundredth of the source's longer side, along each of its axes.
uniform bool window_moves, is_discrete;
{% if blends %}
uniform sampler2D earlier;
uniform float progress;
{% endif %}
in vec2 uv;
flat in mat4 recolor;
flat in float is_cut;
out vec4 pixel;
{% include "following/likeness.glsl" %}

const int TRIALS = 9;
const mat2 SPIRAL = 1.27 * mat2(-0.7374, 0.6755, -0.6755, -0.7374);  // It turns by the golden angle.

vec4 painted(vec2 place) {
    {% if blends %}
    return mix(textureLod(earlier, place, 0.0), textureLod(result, place, 0.0), progress);
    {% else %}
    return textureLod(result, place, 0.0);
    {% endif %}
}

void main() {
    vec2 here = to_source * vec3(uv, 1), aside = vec2(0), spiral = vec2(2.5, 0);
    vec3 found = textureLod(motion, here, 0.0).xyz, color = textureLod(now, here, 0.0).rgb;
    bool is_bar = !is_inside(here) || !is_inside(to_window * vec3(uv, 1));
    // A bar beside the picture stays where it is. So does everything outside the window after a cut.
    bool stays = is_bar && (!window_moves || is_cut > 0.5);
    vec2 offset = stays ? vec2(0) : found.xy;
    vec4 sum = vec4(0), nearest = vec4(0);
    float left = 1.0;
    int trial = 0;
    do {
        vec2 then = here + offset + aside, place = uv + to_result * (offset + aside);
        vec3 marked_color = textureLod(marked, then, 0.0).rgb;
        vec4 value = painted(place);
        bool is_painted = is_inside(to_window * vec3(place, 1)), is_first = trial == 0;
        float weight = is_first && found.z != 0.0 ? max(found.z, 0.0) : likeness(color, marked_color);
        weight = is_painted && is_inside(then) && is_inside(place) && is_cut < 0.5 ? weight : 0.0;
        if (is_first && (stays || (window_moves && !is_painted && is_cut < 0.5))) weight = 1.0;
        if (is_discrete) weight = round(weight);
        if (is_first) nearest = value;
        {% if not is_mask %}
        else if (!is_discrete) value += recolor * vec4(color - marked_color, 0);
        {% endif %}
        // Zero times an infinite value would be NaN.
        sum += weight > 0.0 ? left * weight * value : vec4(0);
        left *= 1.0 - weight;
        aside = spiral * reach;
        spiral = SPIRAL * spiral;
    } while (++trial < TRIALS && left > 0.0 && is_cut < 0.5);

    {% if is_mask %}
    vec4 fill = is_cut > 0.5 ? recolor * vec4(color - 0.5, 1) : nearest;
    {% else %}
    vec4 fill = is_discrete && is_cut < 0.5 ? nearest : recolor * vec4(textureLod(live, here, 0.0).rgb - 0.5, 1);
    {% endif %}
    pixel = left > 0.0 ? sum + left * fill : sum;
}
