{% include "include/kernel.glsl" %}
{% set rows, quads = range(constants.TALL), range(constants.QUADS) %}
{% set texels = 4 if stored == "floats" else 1 %}
// TALL vectors times a block of a matrix's columns. A thread has QUADS quads of outputs, and takes four inputs in a
// step. SHARERS threads take turns at the steps, and add up their sums in shared memory.

// The weights of a quad of outputs, as a column for each input of a step.
mat4 weights_at(int at) {
    {% if stored == "floats" %}
    return mat4({% for t in range(4) %}load_weights(at + {{ t }} * SIDE_BY_SIDE){{ ", " if not loop.last }}{% endfor %});
    {% elif stored == "int8" %}
    uvec4 w = load_weights(at);
    return mat4(ivec4(w << 24) >> 24, ivec4(w << 16) >> 24, ivec4(w << 8) >> 24, ivec4(w) >> 24);
    {% else %}
    uvec4 w = load_weights(at);
    return mat4(ivec4(w & 255u), ivec4(w >> 8 & 255u), ivec4(w >> 16 & 255u), ivec4(w >> 24));
    {% endif %}
}
{% if constants.SHARERS > 1 %}

shared vec4 shares[TALL * QUADS][THREADS];
{% endif %}

void main() {
    int top = GROUP, sharer = THREAD;
    int block = take(top, BLOCKS), column = take(sharer, COLUMNS);
    int first_quad = ((FIRST_BLOCK + block) * COLUMNS + column) * QUADS;
    int run = block * COLUMNS + column;
    int place = take(run, SIDE_BY_SIDE);
    top *= TALL;
    {% for r in rows %}
    vec4 total{{ r }} = vec4(0){% for q in quads %}, sum{{ r }}_{{ q }} = vec4(0){% endfor %};
    {% endfor %}

    for (int step = sharer; step < STEPS; step += SHARERS) {
        int at = (run * STEPS + step) * QUADS * {{ texels }} * SIDE_BY_SIDE + place;
        {% for r in rows %}
        vec4 x{{ r }} = load_vectors(min(top + {{ r }}, ROWS - 1), step);
        if (INPUTS % 4 != 0) x{{ r }} = mix(vec4(0), x{{ r }}, lessThan(4 * step + ivec4(0, 1, 2, 3), ivec4(INPUTS)));
        total{{ r }} += x{{ r }};
        {% endfor %}
        {% for q in quads %}
        mat4 w{{ q }} = weights_at(at + {{ q * texels }} * SIDE_BY_SIDE);
        {% for r in rows %}{% for lane in range(4) %}
        sum{{ r }}_{{ q }} = fma(w{{ q }}[{{ lane }}], vec4(x{{ r }}[{{ lane }}]), sum{{ r }}_{{ q }});
        {% endfor %}{% endfor %}
        {% endfor %}
    }
    {% for q in quads if has_factors %}

    // A column's zero and scale are the same for all its weights, so they are applied to the sum.
    int quad{{ q }} = min(first_quad + {{ q }}, OUTPUT_QUADS - 1);
    vec4 zero{{ q }} = load_factors(0, quad{{ q }}), scale{{ q }} = load_factors(1, quad{{ q }});
    {% for r in rows %}
    sum{{ r }}_{{ q }} -= mix(zero{{ q }} * dot(total{{ r }}, vec4(1)), vec4(0), equal(zero{{ q }}, vec4(0)));
    sum{{ r }}_{{ q }} *= scale{{ q }};
    {% endfor %}
    {% endfor %}
    {% if constants.SHARERS > 1 %}

    {% for r in rows %}{% for q in quads %}
    shares[{{ r * constants.QUADS + q }}][THREAD] = sum{{ r }}_{{ q }};
    {% endfor %}{% endfor %}
    memoryBarrierShared();
    barrier();
    if (sharer > 0) return;
    for (int other = column + COLUMNS; other < THREADS; other += COLUMNS) {
        {% for r in rows %}{% for q in quads %}
        sum{{ r }}_{{ q }} += shares[{{ r * constants.QUADS + q }}][other];
        {% endfor %}{% endfor %}
    }
    {% endif %}

    // The epilogue is in a loop so that it is compiled once, and the sums move up one place in each turn.
    {% set sums = [] %}{% for r in rows %}{% for q in quads %}{% set _ = sums.append("sum%d_%d" % (r, q)) %}{% endfor %}{% endfor %}
    for (int turn = 0; turn < min(TALL, ROWS - top) * QUADS; turn++) {
        int row = turn;
        int quad = first_quad + take(row, QUADS);
        if (quad < OUTPUT_QUADS) store_result(finish(sum0_0, top + row, quad), top + row, quad);
        {% for name in sums[1:] %}
        {{ sums[loop.index0] }} = {{ name }};
        {% endfor %}
    }
}
