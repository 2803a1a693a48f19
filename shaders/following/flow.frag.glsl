#version 330
// One level of optical flow, by Lucas and Kanade's method: where the patch around each place was in the last picture.
// It starts from the best of a few guesses, which lets a small thing move another way than its surroundings.
uniform sampler2D now, before, coarser, last_flow;
uniform vec2 pixel_size, coarser_step;
in vec2 uv;
out vec2 flow;

const int GUESSES = 7, STEPS = 2;
const float SPACING = 1.5;     // Pixels between taps.
const float EXPOSURE = 0.8;    // So much of a patch's mean difference is put down to the light, and not to motion.
const float NOISE = 0.002;     // A patch with less slope than this keeps its guess.
{% set side = 5 %}
{% set taps = side * side %}

vec2 guess(int index) {
    vec2 around = index < 3 ? vec2(0) : index < 5 ? vec2(2 * index - 7, 0) : vec2(0, 2 * index - 11);
    vec2 inherited = textureLod(coarser, uv + around * coarser_step, 0.0).xy;
    return index == 1 ? vec2(0) : index == 2 ? textureLod(last_flow, uv, 0.0).xy : inherited;
}

void main() {
    vec2 apart = SPACING * pixel_size;
    {% for i in range(taps) %}
    vec2 place{{ i }} = uv + apart * vec2({{ i % side - side // 2 }}, {{ i // side - side // 2 }});
    vec3 color{{ i }} = textureLod(now, place{{ i }}, 0.0).rgb;
    {% endfor %}
    vec3 hessian = vec3(0), sum_x = vec3(0), sum_y = vec3(0);
    {% for i in range(taps) %}
    {% set left, right = i - (i % side > 0), i + (i % side < side - 1) %}
    {% set below, above = i - side * (i >= side), i + side * (i < taps - side) %}
    vec3 x{{ i }} = (color{{ right }} - color{{ left }}) / {{ right - left }}.0;
    vec3 y{{ i }} = (color{{ above }} - color{{ below }}) / {{ (above - below) // side }}.0;
    hessian += vec3(dot(x{{ i }}, x{{ i }}), dot(y{{ i }}, y{{ i }}), dot(x{{ i }}, y{{ i }}));
    sum_x += x{{ i }};
    sum_y += y{{ i }};
    {% endfor %}
    const float SHARE = EXPOSURE / {{ taps }}.0;
    hessian += vec3(NOISE, NOISE, 0) - SHARE * vec3(dot(sum_x, sum_x), dot(sum_y, sum_y), dot(sum_x, sum_y));
    mat2 solve = inverse(mat2(hessian.x, hessian.z, hessian.z, hessian.y));

    vec2 best = vec2(0), next = vec2(0);
    float least = 1e30;
    for (int round = 0; round < GUESSES + STEPS - 1; round++) {
        vec2 trial = round < GUESSES ? guess(round) : next, slope = vec2(0);
        vec3 sum = vec3(0), error;
        float cost = 0.0;
        {% for i in range(taps) %}
        // Beyond the edge there is nothing to compare.
        error = textureLod(before, place{{ i }} + trial, 0.0).rgb - color{{ i }};
        error *= all(lessThan(max(abs(place{{ i }} + trial - 0.5), abs(place{{ i }} - 0.5)), vec2(0.5))) ? 1.0 : 0.3;
        sum += error;
        cost += dot(error, error);
        slope += vec2(dot(error, x{{ i }}), dot(error, y{{ i }}));
        {% endfor %}
        cost -= SHARE * dot(sum, sum);
        slope -= SHARE * vec2(dot(sum, sum_x), dot(sum, sum_y));
        if (cost < least * (round < GUESSES ? 0.9 : 1.2)) {
            least = cost;
            best = trial;
            next = trial - apart * clamp(solve * slope, -1.0, 1.0);
        }
    }
    flow = next;
}
