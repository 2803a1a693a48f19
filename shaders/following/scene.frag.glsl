#version 330
in vec4 then;
out vec4 pixel;
{% if cut_out %}
uniform sampler2D picture;
uniform float cutoff;
in vec2 coordinate;
{% endif %}
{% if surveys %}
uniform float number;
flat in float instance;
{% else %}
uniform sampler2D depths;
uniform vec2 slack;  // A surface may be x + y * depth behind what was seen, and be the same one.
uniform vec2 pixel_size;
{% include "following/motion.glsl" %}
{% endif %}

void main() {
    {% if surveys %}
    pixel = vec4(then.z / then.w, number, instance, 1);
    {% else %}
    // The offset to the marked picture. Then 1 for what was in plain view, 0 for what was beside something nearer,
    // and -1 for what was hidden.
    vec3 place = then.xyz / max(then.w, 1e-9);
    vec2 seen = textureLod(depths, 0.5 * place.xy + 0.5, 0.0).xy;
    float slope = fwidth(place.z), depth = place.z - slack.x - slack.y * place.z;
    bool is_hidden = then.w <= 0.0 || depth - 1.5 * slope > seen.x;
    vec2 offset = clamp(0.5 * place.xy + 0.5 - gl_FragCoord.xy * pixel_size, -2.0, 2.0);
    // Corners are rounded to a fine grid before they are drawn, which must not move what is at rest.
    if (then.w <= 0.0 || all(lessThan(abs(offset), 0.02 * pixel_size))) offset = vec2(0);
    pixel = vec4(folded(offset, is_hidden ? -1.0 : depth - 3.5 * slope > seen.y ? 0.0 : 1.0), 0, 0);
    {% endif %}
    {% if cut_out %}
    if (texture(picture, coordinate).a < cutoff) discard;
    {% endif %}
}
