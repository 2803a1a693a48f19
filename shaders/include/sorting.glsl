// What the passes of a stable sort on indices share. The LANES threads of a row take turns at spans of SPAN places.

// A warm-up runs on unwritten memory, so a count or an index that was read from it may be anything.
int length_of(int row) { return {{ "clamp(load_counts(row).x, 0, LENGTH)" if counted else "LENGTH" }}; }

int index_at(int row, int item) {
    item = min(item, LENGTH - 1);
    return {{ "clamp(load_order(row, item).x, 0, LENGTH - 1)" if ordered else "item" }};
}

// A number that is lower for whatever goes first. Both zeros are equal, and NaN is larger than any number.
uint key_of(int row, int index) {
    {% if scalar == "float" %}
    uint bits = floatBitsToUint(load_keys(row, index).x), size = bits & 0x7fffffffu;
    uint key = size > 0x7f800000u ? 0xffffffffu : bits == size ? 0x80000000u + size : 0x80000000u - size;
    {% else %}
    uint key = uint(load_keys(row, index).x){{ " ^ 0x80000000u" if scalar == "int" }};
    {% endif %}
    return {{ "~key" if descending else "key" }};
}
