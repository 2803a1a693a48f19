{% include "include/kernel.glsl" %}
// Adds the survivors of one block, in order, to a copy of a row's kept boxes. Each of a row's LANES threads works
// the survivors out for itself, and fills its share of the slots.
void main() {
{% include "include/grid.glsl" %}
    int slot = lane, count = 0;
    {% if not first %}
    count = clamp(load_counts(row).x, 0, MOST);
    for (; slot < count; slot += LANES) store_result(load_kept(row, slot), row, slot);
    {% endif %}
    int start = START, items = min(clamp(load_eligible(row).x, 0, CANDIDATES) - start, BLOCK);
    uvec3 survivors = uvec3(0);
    for (int item = 0; item < items && count < MOST; item++) {
        uvec4 rivals = load_rivals(row, item, 0);
        if (rivals.w != 0u && (rivals.xyz & survivors) == uvec3(0)) {
            survivors |= uvec3(equal(ivec3(item >> 5), ivec3(0, 1, 2))) << (item & 31);
            if (count++ == slot) {
                store_result(load_order(row, start + item), row, slot);
                slot += LANES;
            }
        }
    }
    {% if last %}
    for (; slot < MOST; slot += LANES) store_result(ivec4(-1), row, slot);
    {% else %}
    if (lane == 0) store_new_counts(ivec4(count), row);
    {% endif %}
}
