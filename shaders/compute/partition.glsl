{% include "include/kernel.glsl" %}
// A thread places the indices of CHUNK flags. Each level of tallies covers CHUNK of the level below, so a few short
// sums tell it how many are set before its own.
void main() {
{% include "include/grid.glsl" %}
    {% if levels and not whole %}
    if (load_tallies0(row, chunk >> 2)[chunk & 3] == 0) return;
    {% endif %}
    ivec4 sums = ivec4(0);
    {% for level in range(levels) %}
    int own{{ level }} = UNSIGNED_OVER(chunk, {{ constants.CHUNK ** level }});
    for (int other = own{{ level }} & -CHUNK; other < own{{ level }}; other += 4)
        sums += load_tallies{{ level }}(row, other >> 2) * ivec4(lessThan(other + ivec4(0, 1, 2, 3), ivec4(own{{ level }})));
    {% endfor %}
    // A warm-up runs on unwritten memory, so the tallies may be anything.
    int start = chunk * CHUNK, before = clamp(sums.x + sums.y + sums.z + sums.w, 0, start);
    for (int item = start; item < min(start + CHUNK, LENGTH); item++) {
        bool is_set = load_flags(row, item).x != 0;
        {% if whole %}
        store_result(ivec4(item), row, is_set ? before : LENGTH - 1 - item + before);
        {% else %}
        if (is_set) store_result(ivec4(item), row, before);
        {% endif %}
        before += int(is_set);
    }
}
