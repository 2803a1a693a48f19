{% include "include/kernel.glsl" %}
{% include "include/suppression.glsl" %}
// Whether each candidate of a block is clear of one part of the boxes kept from earlier blocks.
void main() {
{% include "include/grid.glsl" %}
    store_clear(ivec4(clear_of_kept(row, item, part * SLOTS)), part, row, item);
}
