{% include "include/kernel.glsl" %}
// One pass of a stable merge sort on indices: runs of RUN become runs of twice that.

// A warm-up runs on unwritten memory, so the order may hold anything.
int index_at(int row, int item) { return {{ "item" if first else "clamp(load_order(row, item).x, 0, LENGTH - 1)" }}; }

bool smaller({{ scalar }} a, {{ scalar }} b) { return a < b{{ " || (isnan(b) && !isnan(a))" if scalar == "float" }}; }
bool precedes({{ scalar }} a, {{ scalar }} b) { return {{ "smaller(b, a)" if descending else "smaller(a, b)" }}; }

void main() {
{% include "include/grid.glsl" %}
    int index = index_at(row, item), own = item & -RUN, other = own ^ RUN;
    {{ scalar }} key = load_keys(row, index).x;
    int low = min(other, LENGTH), high = min(other + RUN, LENGTH), start = low;
    while (low < high) {
        int middle = (low + high) >> 1;
        {{ scalar }} rival = load_keys(row, index_at(row, middle)).x;
        // Among equals, the earlier run goes first.
        if (other < own ? !precedes(key, rival) : precedes(rival, key)) low = middle + 1;
        else high = middle;
    }
    store_result(ivec4(index), row, min(own, other) + item - own + low - start);
}
