{% include "include/kernel.glsl" %}
// One pass of a reduction. A thread folds up to LENGTH items into one part.
void main() {
{% include "include/grid.glsl" %}
    {{ vector }} total = {{ start }};
    for (int i = 0; i < LENGTH; i++) {
        int item = part * PART_STEP + i * ITEM_STEP;
        if (item < ITEMS) total = op_{{ function }}(total, load_source(0, item, row, quad));
    }
    {% if last %}
    store_result(finish(total, row, quad), row, quad);
    {% else %}
    store_partial(total, 0, part, row, quad);
    {% endif %}
}
