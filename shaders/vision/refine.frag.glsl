#version 330
// Moves a mask's edge to the picture's: each pixel takes the mask of the places nearby that have its own colour.
uniform sampler2D picture, coarse, smooth_coarse;
uniform vec2 reach;  // It is the furthest that the edge can move.
in vec2 uv;
out vec4 pixel;

const int TAPS = {{ taps }};
const float COLOR_SPREAD = 0.15;
const mat2 GOLDEN_TURN = mat2(-0.7374, 0.6755, -0.6755, -0.7374);

void main() {
    float own = textureLod(smooth_coarse, uv, 0.0).r;
    {% if taps %}
    vec3 color = textureLod(picture, uv, 0.0).rgb;
    vec2 sum = 0.2 * vec2(own, 1), direction = vec2(1, 0);  // Where no colour is alike, the model's own value holds.
    // Most pixels are far from an edge. A software renderer skips no branch, but does leave a loop early.
    int count = abs(own - 0.5) < 0.47 ? TAPS : 0;
    for (int tap = 0; tap < count; tap++) {
        vec2 place = uv + reach * direction * sqrt((float(tap) + 0.5) / float(TAPS));
        vec3 difference = (textureLod(picture, place, 0.0).rgb - color) / COLOR_SPREAD;
        float value = textureLod(coarse, place, 0.0).r, likeness = 1.0 / (1.0 + dot(difference, difference));
        // A place of which the model is unsure says little about its colour.
        sum += vec2(value, 1) * likeness * likeness * (0.1 + abs(2.0 * value - 1.0));
        direction = GOLDEN_TURN * direction;
    }
    own = smoothstep(0.25, 0.75, sum.x / sum.y);
    {% endif %}
    pixel = vec4(vec3(own), 1);
}
