{% include "include/kernel.glsl" %}
// A thread copies SPAN rows, and then stores their updates over them. Those are sorted by row, so they lie together.

int row_of(int item) { return item < UPDATES ? load_rows(min(item, UPDATES - 1)).x : ROWS; }

// The first update from `low` on that is for this row or a later one.
int first_for(int row, int low) {
    for (int high = UPDATES; low < high;) {
        int middle = (low + high) >> 1;
        if (load_rows(middle).x < row) low = middle + 1;
        else high = middle;
    }
    return low;
}

void main() {
{% include "include/grid.glsl" %}
    int end = min(span * SPAN + SPAN, ROWS), item = first_for(span * SPAN, 0);
    for (int row = span * SPAN; row < end; row++) store_result(load_source(row, quad), row, quad);
    for (int next = row_of(item); next < end;) {
        // A warm-up runs on unwritten memory, so a row may be anything.
        int row = max(next, 0), wanted = next;
        {% if function %}
        {{ vector }} total = load_source(row, quad);
        for (; next == wanted; next = row_of(++item)) total = op_{{ function }}(total, load_updates(min(item, UPDATES - 1), quad));
        store_result(total, row, quad);
        {% else %}
        next = row_of(++item);
        if (next == wanted) next = row_of(item = first_for(wanted + 1, item));
        store_result(load_updates(clamp(item - 1, 0, UPDATES - 1), quad), row, quad);
        {% endif %}
    }
}
