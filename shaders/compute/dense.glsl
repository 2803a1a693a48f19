{% include "include/kernel.glsl" %}
// Every layer of a small dense network, for one row. SHARERS threads take turns at the quads of each layer.

{{ "shared " if constants.SHARERS > 1 }}vec4 held[HELD];

// With `fill` in the lanes past a value's end.
vec4 trimmed(vec4 value, int quad, int width, float fill) {
    return width % 4 == 0 ? value : mix(vec4(fill), value, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4(width)));
}

float total_of(vec4 a) { return a.x + a.y + a.z + a.w; }

void main() {
    {% if constants.SHARERS > 1 %}
    int row = GROUP, sharer = THREAD;
    {% else %}
    int row = GROUP * THREADS + THREAD, sharer = 0;
    if (row >= ROWS) return;
    {% endif %}
    {% for s in stages %}
    {% set quads = (s.width + 3) // 4 %}

    {% if s.kind == "softmax" %}
    if (sharer == 0) {
        vec4 largest = -INFINITE, sums = vec4(0);
        for (int quad = 0; quad < {{ quads }}; quad++)
            largest = op_maximum(largest, trimmed(held[{{ s.source }} + quad], quad, {{ s.width }}, -INFINITE.x));
        largest = op_maximum(largest, largest.zwxy);
        largest = op_maximum(largest, largest.yxwz);
        for (int quad = 0; quad < {{ quads }}; quad++)
            sums += trimmed(exp(held[{{ s.source }} + quad] - largest), quad, {{ s.width }}, 0.0);
        held[{{ s.place }}] = largest;
        held[{{ s.place + 1 }}] = vec4(total_of(sums));
    }
    {% elif s.kind == "norm" %}
    if (sharer == 0) {
        vec4 sums = vec4(0), squares = vec4(0);
        for (int quad = 0; quad < {{ quads }}; quad++) sums += held[{{ s.source }} + quad];
        float mean = total_of(sums) / {{ s.width }}.0;
        for (int quad = 0; quad < {{ quads }}; quad++) {
            vec4 deviation = trimmed(held[{{ s.source }} + quad] - mean, quad, {{ s.width }}, 0.0);
            squares += deviation * deviation;
        }
        vec4 scale = {{ s.arguments[0] }} / op_sqrt(total_of(squares) / {{ s.width }}.0 + {{ s.arguments[2] }});
        held[{{ s.place }}] = scale;
        held[{{ s.place + 1 }}] = {{ s.arguments[1] }} - mean * scale;
        held[{{ s.place + 2 }}] = vec4(mean);
    }
    {% else %}
    for (int quad = sharer; quad < {{ quads }}; quad += SHARERS) {
        vec4 sum = {{ "load_input%d(row, quad)" % loop.index0 if s.kind == "input" else "vec4(0)" }};
        {% if s.depth %}
        for (int item = 0, w = {{ s.matrix }} + quad * {{ 4 * s.depth }}; item < {{ s.depth }}; item++, w += 4) {
            vec4 x = held[{{ s.source }} + item];
            sum += x.x * load_weights(w, 0) + x.y * load_weights(w + 1, 0) + x.z * load_weights(w + 2, 0) + x.w * load_weights(w + 3, 0);
        }
        {% endif %}
        {% if s.arguments %}
        sum = finish{{ loop.index0 }}(vec4[]({{ s.arguments | join(", ") }}), row);
        {% endif %}
        {% if loop.last %}
        store_result(sum, row, quad);
        {% else %}
        held[{{ s.place }} + quad] = trimmed(sum, quad, {{ s.width }}, 0.0);
        {% endif %}
    }
    {% endif %}
    {% if constants.SHARERS > 1 and not loop.last %}
    memoryBarrierShared();
    barrier();
    {% endif %}
    {% endfor %}
}
