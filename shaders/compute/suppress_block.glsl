{% include "include/kernel.glsl" %}
{% include "include/overlap.glsl" %}
// Adds the survivors of one block, in order, to a copy of a row's kept boxes.
void main() {
{% include "include/grid.glsl" %}
    int count = 0;
    {% if not first %}
    for (; count < MOST; count++) {
        int kept = load_kept(row, count).x;
        if (kept < 0) break;
        store_result(ivec4(kept), row, count);
    }
    {% endif %}
    int added[BLOCK], fresh = 0, end = min(START + BLOCK, load_eligible(row).x);
    float threshold = load_threshold().x;
    for (int candidate = START; candidate < end && count < MOST; candidate++) {
        bool alive = {{ "true" if first else "load_alive(row, candidate - START).x != 0" }};
        vec4 box = load_corners(row, candidate, 0);
        for (int i = 0; i < fresh && alive; i++) alive = !overlap(box, load_corners(row, added[i], 0), threshold);
        if (alive) {
            added[fresh++] = candidate;
            store_result(ivec4(candidate), row, count++);
        }
    }
    for (; count < MOST; count++) store_result(ivec4(-1), row, count);
}
