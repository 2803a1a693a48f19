{% include "include/kernel.glsl" %}
// Adds the survivors of one block, in order, to a copy of a row's kept boxes. A thread fills BLOCK slots, so the
// survivors fall to two threads at most. Each of those works them out for itself.
void main() {
{% include "include/grid.glsl" %}
    int first_slot = part * BLOCK, end = min(first_slot + BLOCK, MOST), count = 0;
    {% if not first %}
    for (int high = MOST; count < high;) {
        int middle = (count + high) >> 1;
        if (load_kept(row, middle).x >= 0) count = middle + 1;
        else high = middle;
    }
    for (int slot = first_slot; slot < min(count, end); slot++) store_result(load_kept(row, slot), row, slot);
    {% endif %}
    int items = count + BLOCK > first_slot ? min(load_eligible(row).x - START, BLOCK) : 0;
    uvec3 survivors = uvec3(0);
    for (int item = 0; item < items && count < end; item++) {
        uvec4 rivals = load_rivals(row, item, 0);
        if (rivals.w != 0u && (rivals.xyz & survivors) == uvec3(0)) {
            survivors |= uvec3(equal(ivec3(item >> 5), ivec3(0, 1, 2))) << (item & 31);
            if (count >= first_slot) store_result(ivec4(START + item), row, count);
            count++;
        }
    }
    for (int slot = max(count, first_slot); slot < end; slot++) store_result(ivec4(-1), row, slot);
}
