{% include "include/kernel.glsl" %}
// Each result looks up its own updates, which are sorted by row.
void main() {
{% include "include/grid.glsl" %}
    int low = 0, high = UPDATES;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (load_rows(middle).x {{ "<" if function else "<=" }} row) low = middle + 1;
        else high = middle;
    }
    {{ vector }} total = load_source(row, quad);
    {% if function %}
    for (int item = low; item < UPDATES && load_rows(min(item, UPDATES - 1)).x == row; item++)
        total = op_{{ function }}(total, load_updates(item, quad));
    {% else %}
    int last = max(low - 1, 0);
    if (load_rows(last).x == row) total = load_updates(last, quad);
    {% endif %}
    store_result(total, row, quad);
}
