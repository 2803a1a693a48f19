{% include "include/kernel.glsl" %}
{% include "include/sorting.glsl" %}
// The first pass of a sort. A thread holds a span's keys in registers, and counts those that go before each.
{% set quads = range(constants.SPAN // 4) %}
void sort_span(int row, int start, int items) {
    {% for q in quads %}
    const ivec4 PLACES{{ q }} = ivec4(0, 1, 2, 3) + {{ 4 * q }};
    uvec4 keys{{ q }} = uvec4(0xffffffffu);
    {% endfor %}
    for (int item = 0; item < items; item++) {
        uint key = key_of(row, index_at(row, start + item));
        {% for q in quads %}
        keys{{ q }} ^= ~key & uvec4(-ivec4(equal(PLACES{{ q }}, ivec4(item))));
        {% endfor %}
    }
    for (int item = 0; item < items; item++) {
        int index = index_at(row, start + item);
        uvec4 key = uvec4(key_of(row, index));
        ivec4 before = ivec4(0);
        {% for q in quads %}
        before += ivec4(lessThan(keys{{ q }}, key));
        before += ivec4(equal(keys{{ q }}, key)) & ivec4(lessThan(PLACES{{ q }}, ivec4(item)));
        {% endfor %}
        int rank = before.x + before.y + before.z + before.w;
        if (rank < min(items, MOST)) store_result(ivec4(index), row, start + rank);
    }
}

void main() {
{% include "include/grid.glsl" %}
    int lane = take(thread, LANES), row = thread, total = length_of(row), stride = LANES * SPAN;
    for (int start = lane * SPAN; start < total; start += stride) sort_span(row, start, min(total - start, SPAN));
}
