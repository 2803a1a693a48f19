#version 330
// Moves a result to where its picture is now. A pixel that is discarded keeps its depth, and so is left to be filled.
{% include "following/result.glsl" %}

void main() {
    vec3 found = unfolded(textureLod(motion, in_source(uv), 0.0));
    vec2 place = moved(found.xy);
    bool is_done = found.z > 0.95 && is_painted(place) && is_cut < 0.5;
    {% if window_moves %}
    // Outside the window is the output's fill colour, which moves along.
    is_done = is_done || !is_in_window(is_cut > 0.5 ? uv : place);
    place = is_cut > 0.5 ? uv : place;
    {% elif is_framed %}
    // A bar beside the picture stays where it is.
    is_done = is_done || !is_painted(uv);
    place = is_painted(uv) ? place : uv;
    {% endif %}
    pixel = painted(place);
    if (!is_done) discard;
}
