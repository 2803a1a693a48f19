{% include "include/kernel.glsl" %}
{% include "include/picture_input.glsl" %}
{% include "include/picture_output.glsl" %}
{% set pixels, quads = range(constants.PIXELS), range(constants.QUADS) %}
{% set input_loads = range(constants.GROUP_PIXELS * constants.STEP_QUADS // threads) %}
{% set weight_loads = range(-(-4 * constants.STEP_QUADS * constants.GROUP_QUADS // threads)) %}
// Convolution for hardware, as a matrix product tiled in shared memory: pixels by (tap, input channel) by outputs.
// A work group computes GROUP_PIXELS by GROUP_QUADS, and each thread PIXELS by QUADS of that, in registers.

const int LANES_ACROSS = GROUP_QUADS / QUADS, LANES_DOWN = GROUP_PIXELS / PIXELS;
const int DEPTH = WINDOW_Y * WINDOW_X * INPUT_QUADS, STEP_WEIGHTS = 4 * STEP_QUADS * GROUP_QUADS;
// Two spare entries put the threads that fill one pixel on different banks.
const int PITCH = GROUP_PIXELS + 2;

// With half arithmetic, a step's sixteen products are summed in halves, and the steps in floats.
{% set factor = "f16vec4" if extensions else "vec4" %}
shared {{ factor }} inputs[STEP_QUADS * PITCH];
shared {{ factor }} weights[STEP_WEIGHTS];

// `depth` counts quads of input channels through all the taps. Past the end it gives zero.
vec4 fetch_input(int batch, int channel_group, int y, int x, int depth) {
    int tap_y = min(depth, DEPTH - 1);
    int quad = take(tap_y, INPUT_QUADS), tap_x = take(tap_y, WINDOW_X);
    vec4 value = load_input(batch, input_row(y, tap_y), input_column(x, tap_x * DILATION_X), channel_group * INPUT_QUADS + quad);
    return DEPTH % STEP_QUADS == 0 || depth < DEPTH ? real_lanes(value, quad) : vec4(0);
}

{% macro fetch(step) %}
{% for i in input_loads %}
    next_input{{ i }} = fetch_input(batch, channel_group, y{{ i }}, x{{ i }}, {{ step }} * STEP_QUADS + own_depth);
{% endfor %}
{% for i in weight_loads %}
    next_weight{{ i }} = load_weights(first_weight + {{ step }} * STEP_WEIGHTS + UNSIGNED_REST(THREAD + {{ i }} * THREADS, STEP_WEIGHTS));
{% endfor %}
{% endmacro %}
void main() {
    int part = GROUP;
    int block = take(part, BLOCKS), channel_group = take(part, CHANNEL_GROUPS);
    int first_pixel = take(part, PICTURE_GROUPS) * GROUP_PIXELS, batch = take(part, BATCH);
    int first_step = PARTS > 1 ? part * PART_STEPS : 0, end_step = min(first_step + PART_STEPS, STEPS);
    int first_weight = ({{ "batch" if weights_by_batch else "channel_group" }} * BLOCKS + block) * STEPS * STEP_WEIGHTS;

    // Each thread has one place in loading the tiles, and another in multiplying them.
    int own_pixel = THREAD, down = THREAD;
    int own_depth = take(own_pixel, STEP_QUADS), across = take(down, LANES_ACROSS);
    {% for i in input_loads %}
    int y{{ i }} = first_pixel + own_pixel + {{ i }} * THREADS / STEP_QUADS;
    int x{{ i }} = take(y{{ i }}, OUTPUT_X);
    vec4 next_input{{ i }};
    {% endfor %}
    {% for i in weight_loads %}
    vec4 next_weight{{ i }};
    {% endfor %}
    {% for p in pixels %}{% for q in quads %}
    vec4 sum{{ p }}_{{ q }} = vec4(0);
    {% endfor %}{% endfor %}

    // Where the parts do not divide the steps, the last may have none.
{{ fetch("min(first_step, STEPS - 1)") }}
    for (int step = first_step; step < end_step; step++) {
        {% for i in input_loads %}
        inputs[own_depth * PITCH + own_pixel + {{ i }} * THREADS / STEP_QUADS] = {{ factor }}(next_input{{ i }});
        {% endfor %}
        {% for i in weight_loads %}
        if (STEP_WEIGHTS >= THREADS || THREAD < STEP_WEIGHTS) weights[THREAD + {{ i }} * THREADS] = {{ factor }}(next_weight{{ i }});
        {% endfor %}
        memoryBarrierShared();
        barrier();

        // The next step's operands travel while this step's are multiplied.
        int next = min(step + 1, end_step - 1);
{{ fetch("next") | indent(4, first=True) }}
        {% for p in pixels if extensions %}{% for q in quads %}
        f16vec4 short{{ p }}_{{ q }} = f16vec4(0);
        {% endfor %}{% endfor %}
        for (int quad = 0; quad < STEP_QUADS; quad++) {
            {{ factor }} weight;
            {% for p in pixels %}
            {{ factor }} pixel{{ p }} = inputs[quad * PITCH + down + {{ p }} * LANES_DOWN];
            {% endfor %}
            {% for lane in range(4) %}{% for q in quads %}
            weight = weights[(4 * quad + {{ lane }}) * GROUP_QUADS + across + {{ q }} * LANES_ACROSS];
            {% for p in pixels %}
            {% if extensions %}
            short{{ p }}_{{ q }} += weight * pixel{{ p }}[{{ lane }}];
            {% else %}
            sum{{ p }}_{{ q }} = fma(weight, vec4(pixel{{ p }}[{{ lane }}]), sum{{ p }}_{{ q }});
            {% endif %}
            {% endfor %}
            {% endfor %}{% endfor %}
        }
        {% for p in pixels if extensions %}{% for q in quads %}
        sum{{ p }}_{{ q }} += vec4(short{{ p }}_{{ q }});
        {% endfor %}{% endfor %}
        barrier();
    }

    int x, y, first_quad = block * GROUP_QUADS + across;
    {% for p in pixels %}
    y = first_pixel + down + {{ p }} * LANES_DOWN;
    x = take(y, OUTPUT_X);
    {% for q in quads %}
    store_output(sum{{ p }}_{{ q }}, part * BATCH + batch, y, x, channel_group, first_quad + {{ q }} * LANES_ACROSS, true);
    {% endfor %}
    {% endfor %}
}
