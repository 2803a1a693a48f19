{% include "include/kernel.glsl" %}
{% include "include/suppression.glsl" %}
// For each candidate of a block, 96 bits for the earlier ones that it overlaps, and in the last lane whether it is alive.
void main() {
{% include "include/grid.glsl" %}
    int kept = count_kept(row), items = count_waiting(row);
    float threshold = load_threshold().x;
    for (int item = lane; item < items; item += LANES) {
        vec4 box = candidate(row, item);
        bool alive = {{ "true" if first or in_parts else "clear_of_kept(row, box, 0, kept, threshold)" }};
        {% if in_parts %}
        int parts = min(PARTS, (kept + SLOTS - 1) / SLOTS);
        for (int part = 0; part < parts && alive; part++) alive = load_clear(part, row, item).x != 0;
        {% endif %}
        uvec3 rivals = uvec3(0);
        for (int other = 0; other < item && alive; other++) {
            bool overlaps = overlap(box, candidate(row, other), threshold);
            rivals |= uvec3(equal(ivec3(overlaps ? other >> 5 : -1), ivec3(0, 1, 2))) << (other & 31);
        }
        store_rivals(uvec4(rivals, alive), row, item, 0);
    }
}
