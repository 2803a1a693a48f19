{% include "include/exact.glsl" %}

// What the passes of non-maximum suppression share. They take the candidates of a row a block at a time,
// which its LANES threads share.

// Whether two boxes, each as its low and high corners, share too much of their union.
bool overlap(vec4 a, vec4 b, float threshold) {
    vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
    float common_area = sides.x * sides.y;
    float both = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y);
    return common_area > 0.0 && op_exact_divide(vec4(common_area), vec4(both - common_area)).x > threshold;
}

// A warm-up runs on unwritten memory, so an index or a count that was read from it may be anything.
vec4 box_at(int row, int index) { return load_corners(UNSIGNED_OVER(row, CLASSES), clamp(index, 0, CANDIDATES - 1), 0); }
vec4 candidate(int row, int item) { return box_at(row, load_order(row, min(START + item, CANDIDATES - 1)).x); }
int count_kept(int row) { return {{ "0" if first else "clamp(load_counts(row).x, 0, MOST)" }}; }

// How many candidates of the block are eligible and have a slot left. Nothing is stored or read for the others.
int count_waiting(int row) {
    return count_kept(row) < MOST ? min(clamp(load_eligible(row).x, 0, CANDIDATES) - START, BLOCK) : 0;
}
{% if not first %}

// Whether a box is clear of those kept in SLOTS slots from `first_slot` on.
bool clear_of_kept(int row, vec4 box, int first_slot, int kept, float threshold) {
    for (int slot = first_slot; slot < min(first_slot + SLOTS, kept); slot++)
        if (overlap(box, box_at(row, load_kept(row, slot).x), threshold)) return false;
    return true;
}
{% endif %}
