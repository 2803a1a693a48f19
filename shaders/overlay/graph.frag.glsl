#version 330
// A stacked bar for each frame. A frame is two texels of heights, as fractions of the graph's:
// the tops of four parts; then the top of the work, the top of the frame, the device's time, and 1 if it was missed.
uniform sampler2D frames;
uniform float count, picked; // Bars, and the one to light up or -1.
uniform float target, line;  // The height of the target, and the thickness of a line.
uniform vec3 label;          // The right, bottom and top of a place to leave as it is.

in vec2 place;
out vec4 pixel;

{% for name, color in colors.items() %}
const vec3 {{ name | upper | replace(" ", "_") }} = vec3({{ color[:3] | join(", ") }});
{% endfor %}

void main() {
    if (place.x < label.x && place.y > label.y && place.y < label.z) discard;
    // With multisampling, the centre of a pixel at the edge can lie outside the rectangle.
    int index = max(min(int(place.x * count), int(count) - 1), 0);
    vec4 parts = texelFetch(frames, ivec2(0, index), 0), rest = texelFetch(frames, ivec2(1, index), 0);
    float y = place.y;
    vec3 color = y < rest.y ? IDLE : EMPTY;
    color = y < rest.x ? OTHER : color;
    color = y < parts.w ? RENDER : color;
    color = y < parts.z ? LATE_UPDATE : color;
    color = y < parts.y ? UPDATE : color;
    color = y < parts.x ? MODELS : color;
    color = rest.w > 0.0 && y > 1.0 - 4.0 * line ? MISSED : color;
    color = abs(y - target) < 0.5 * line ? TARGET : color;
    color = rest.z > 0.0 && abs(y - min(rest.z, 1.0 - 5.0 * line)) < 0.75 * line ? DEVICE : color;
    pixel = vec4(picked < 0.0 || float(index) == picked ? color + 0.25 * float(picked >= 0.0) : 0.7 * color, 1);
}
