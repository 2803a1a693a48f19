{% include "include/exact.glsl" %}

// What the passes of non-maximum suppression share. They take the candidates of a row a block at a time.

// Whether two boxes, each as its low and high corners, share too much of their union.
bool overlap(vec4 a, vec4 b, float threshold) {
    vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
    float common_area = sides.x * sides.y;
    float both = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y);
    return common_area > 0.0 && op_exact_divide(vec4(common_area), vec4(both - common_area)).x > threshold;
}

// A warm-up runs on unwritten memory, so a place that was read from it may be anything.
vec4 box_at(int row, int place) { return load_corners(row, clamp(place, 0, CANDIDATES - 1), 0); }

bool is_eligible(int row, int item) { return START + item < min(load_eligible(row).x, CANDIDATES); }
{% if not first %}

// Whether a candidate has a slot left, and is clear of the boxes kept in SLOTS slots from `first_slot` on.
bool clear_of_kept(int row, int item, int first_slot) {
    if (!is_eligible(row, item) || load_kept(row, MOST - 1).x >= 0) return false;
    vec4 box = box_at(row, START + item);
    float threshold = load_threshold().x;
    for (int slot = first_slot; slot < min(first_slot + SLOTS, MOST); slot++) {
        int kept = load_kept(row, slot).x;
        if (kept < 0) break;
        if (overlap(box, box_at(row, kept), threshold)) return false;
    }
    return true;
}
{% endif %}
