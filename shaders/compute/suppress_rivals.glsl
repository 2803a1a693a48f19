{% include "include/kernel.glsl" %}
{% include "include/suppression.glsl" %}
// For each candidate of a block, 96 bits for the earlier ones that it overlaps, and in the last lane whether it is alive.
void main() {
{% include "include/grid.glsl" %}
    bool alive = {{ "is_eligible(row, item)" if first or in_parts else "clear_of_kept(row, item, 0)" }};
    {% if in_parts %}
    for (int part = 0; part < PARTS && alive; part++) alive = load_clear(part, row, item).x != 0;
    {% endif %}
    uvec3 rivals = uvec3(0);
    if (alive) {
        vec4 box = box_at(row, START + item);
        float threshold = load_threshold().x;
        for (int other = 0; other < item; other++) {
            bool overlaps = overlap(box, box_at(row, START + other), threshold);
            rivals |= uvec3(equal(ivec3(overlaps ? other >> 5 : -1), ivec3(0, 1, 2))) << (other & 31);
        }
    }
    store_rivals(uvec4(rivals, alive), row, item, 0);
}
