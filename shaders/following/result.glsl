// What moving a result and filling its gaps share.
uniform sampler2D motion, result;
{% if blends %}
uniform sampler2D earlier;
uniform float progress;
{% endif %}
in vec2 uv;
flat in float is_cut;
out vec4 pixel;
{% include "following/likeness.glsl" %}
{% include "following/motion.glsl" %}
{% if is_framed %}
uniform mat3x2 to_source;  // From a place in the result to the same in the source.
uniform mat3x2 to_window;  // And to a unit square, which is the part that the model saw.
uniform mat2 to_result;    // For offsets in the source.

vec2 in_source(vec2 place) { return to_source * vec3(place, 1); }
vec2 moved(vec2 offset) { return uv + to_result * offset; }
bool is_in_window(vec2 place) { return is_inside(to_window * vec3(place, 1)); }
bool is_painted(vec2 place) { return is_inside(place) && is_inside(in_source(place)) && is_in_window(place); }
{% else %}
vec2 in_source(vec2 place) { return place; }
vec2 moved(vec2 offset) { return uv + offset; }
bool is_in_window(vec2 place) { return true; }
bool is_painted(vec2 place) { return is_inside(place); }
{% endif %}

vec4 painted(vec2 place) {
    {% if blends %}
    return mix(textureLod(earlier, place, 0.0), textureLod(result, place, 0.0), progress);
    {% else %}
    return textureLod(result, place, 0.0);
    {% endif %}
}
