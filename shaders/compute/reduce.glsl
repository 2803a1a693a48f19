{% include "include/kernel.glsl" %}
// One pass of a reduction, or of the statistics of a norm or a softmax. SHARERS threads fold a run of items each,
// and merge in shared memory into one part. A state is up to three quads, which are stored as planes.
{% set planes = "abc"[:constants.PLANES] %}
struct State { {{ vector }} {{ planes | join(", ") }}; };

{% if kind == "statistics" %}
// Mean, sum of squared deviations, and count. Parts merge by their own means (Chan, Golub and LeVeque), which
// stays accurate where a sum of squares would cancel.
#define NOTHING State(vec4(0), vec4(0), vec4(0))
#define single(x) State(x, vec4(0), vec4(1))
State merge(State p, State q) {
    float count = p.c.x + q.c.x, share = q.c.x / max(count, 1.0);
    vec4 gap = q.a - p.a;
    return State(p.a + gap * share, p.b + q.b + gap * (p.c.x * share) * gap, vec4(count));
}
{% elif kind == "softmax_statistics" %}
// The largest so far, and the sum of exponentials relative to it. It starts finite, so that -infinity adds nothing.
#define NOTHING State(vec4(uintBitsToFloat(0xff7fffffu)), vec4(0))
#define single(x) State(x, vec4(1))
State merge(State p, State q) {
    vec4 ratio = exp(-abs(p.a - q.a));
    return State(op_maximum(p.a, q.a), mix(p.b + q.b * ratio, p.b * ratio + q.b, lessThan(p.a, q.a)));
}
{% else %}
#define NOTHING State({{ start }})
#define single(x) State(x)
State merge(State p, State q) { return State(op_{{ function }}(p.a, q.a)); }
{% endif %}
{% if constants.SHARERS > 1 %}

shared State states[THREADS];
{% endif %}

void main() {
    // Neighbouring threads read neighbouring memory, whichever axis that is.
    const int SLOTS = THREADS / SHARERS, SHARER_STEP = {{ 1 if items_are_inner else "SLOTS" }};
    int sharer = UNSIGNED_REST(UNSIGNED_OVER(THREAD, SHARER_STEP), SHARERS);
    int row = GROUP * SLOTS + {{ "UNSIGNED_OVER(THREAD, SHARERS)" if items_are_inner else "UNSIGNED_REST(THREAD, SLOTS)" }};
    bool inside = row < RESULTS;
    row = min(row, RESULTS - 1);
    int quad = take(row, QUADS), part = take(row, PARTS);

    State state = NOTHING;
    int end = min(ITEMS, (part + 1) * LENGTH);
    for (int item = part * LENGTH + sharer; item < end; item += SHARERS) {
        {% if along %}
        state = merge(state, single(load_source(row, item)));
        {% elif first %}
        state = merge(state, single(load_source(0, item, row, quad)));
        {% else %}
        state = merge(state, State({% for _ in planes %}load_source({{ loop.index0 }}, item, row, quad){{ ", " if not loop.last }}{% endfor %}));
        {% endif %}
    }
    {% for order in ("zwxy", "yxwz") if along %}
    state = merge(state, State({% for plane in planes %}state.{{ plane }}.{{ order }}{{ ", " if not loop.last }}{% endfor %}));
    {% endfor %}
    {% for level in range(constants.SHARERS.bit_length() - 1) | reverse %}
    if (sharer >> {{ level }} == 1) states[THREAD] = state;
    memoryBarrierShared();
    barrier();
    if (sharer >> {{ level }} == 0) state = merge(state, states[THREAD + {{ 2 ** level }} * SHARER_STEP]);
    {% endfor %}
    if (!inside || sharer > 0) return;

    {% if constants.PARTS > 1 %}
    {% for plane in planes %}
    store_partial(state.{{ plane }}, {{ loop.index0 }}, part, row, quad);
    {% endfor %}
    {% elif kind == "statistics" %}
    vec4 scale = load_gain(row, quad) / op_sqrt(state.b / state.c + {{ epsilon }});
    store_result(scale, 0, row, quad);
    store_result(load_bias(row, quad) - state.a * scale, 1, row, quad);
    store_result(state.a, 2, row, quad);
    {% elif kind == "softmax_statistics" %}
    store_result(state.a, 0, row, quad);
    store_result(state.b, 1, row, quad);
    {% else %}
    store_result(finish(state.a, row, quad), row, quad);
    {% endif %}
}
