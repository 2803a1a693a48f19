{% include "include/kernel.glsl" %}
// A squeeze-and-excite gate, with a work group for each picture. Stage 0 sums each channel, and each later stage is a
// dense layer. In every stage several threads share a quad's sum, and one of them adds up their parts.

shared vec4 even[MOST_QUADS];
shared vec4 odd[MOST_QUADS];
shared vec4 parts[THREADS];

void main() {
    int batch = GROUP;
    {% for stage in range(dense_layers + 1) %}
    {% set made, given = ("even", "odd") if stage is even else ("odd", "even") %}
    {
        int quads = (CHANNELS{{ stage }} + 3) >> 2, slots = min(quads, THREADS);
        int sharers = THREADS, sharer = THREAD;
        take_small(sharers, slots);
        int slot = take_small(sharer, slots);
        for (int first = 0; first < quads; first += slots) {
            int quad = min(first + slot, quads - 1);
            vec4 total = vec4(0);
            {% if stage == 0 %}
            for (int pixel = sharer; pixel < PIXELS; pixel += sharers) {
                int y = pixel, x = take_small(y, WIDTH);
                total += load_source(batch, y, x, quad);
            }
            {% else %}
            for (int from = sharer; 4 * from < CHANNELS{{ stage - 1 }}; from += sharers) {
                vec4 value = {{ given }}[from];
                {% for lane in range(4) %}
                total += value[{{ lane }}] * load_weights{{ stage }}((4 * from + {{ lane }}) * quads + quad);
                {% endfor %}
            }
            {% endif %}
            parts[THREAD] = total;
            memoryBarrierShared();
            barrier();
            bool gathers = sharer == 0 && first + slot < quads;
            for (int other = 1; gathers && other < sharers; other++) total += parts[other * slots + slot];
            total = finish{{ stage }}(total, batch, 0, 0, quad);
            {% if stage == dense_layers %}
            if (gathers) store_result(total, batch, 0, 0, quad);
            {% else %}
            // The spare lanes of the last quad may hold anything, and NaN times a zero weight is NaN.
            if (gathers) {{ made }}[quad] = mix(vec4(0), total, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4(CHANNELS{{ stage }})));
            {% endif %}
            memoryBarrierShared();
            barrier();
        }
    }
    {% endfor %}
}
