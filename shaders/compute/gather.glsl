{% include "include/kernel.glsl" %}
void main() {
{% include "include/grid.glsl" %}
    int index = load_indices(item).x;
    // A shader cannot raise an error, but a bad index must not reach another tensor's memory.
    index = clamp(index < 0 ? index + EXTENT : index, 0, EXTENT - 1);
    store_result(finish(load_source(row, index, quad), row, item, quad), row, item, quad);
}
