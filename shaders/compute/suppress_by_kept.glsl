{% include "include/kernel.glsl" %}
{% include "include/suppression.glsl" %}
// Whether each candidate of a block is clear of one part of the boxes kept from earlier blocks.
void main() {
{% include "include/grid.glsl" %}
    int kept = count_kept(row), items = part * SLOTS < kept ? count_waiting(row) : 0;
    float threshold = load_threshold().x;
    for (int item = lane; item < items; item += LANES)
        store_clear(ivec4(clear_of_kept(row, candidate(row, item), part * SLOTS, kept, threshold)), part, row, item);
}
