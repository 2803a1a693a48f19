{% include "include/kernel.glsl" %}
{% include "include/sorting.glsl" %}
// A later pass of a sort: runs of RUN become runs of twice that, of which only the first MOST are made.
// A thread searches for the place in each run where its span begins, and merges from there.
void merge(int row, int total, int place, int run) {
    int first = place & -(2 * run), second = first + run;
    int in_first = clamp(total - first, 0, min(run, MOST)), in_second = clamp(total - second, 0, min(run, MOST));
    int done = place - first, items = min(min(in_first + in_second, MOST) - done, SPAN);
    if (items <= 0) return;

    int low = max(done - in_second, 0), high = min(done, in_first);
    while (low < high) {
        int middle = (low + high) >> 1;
        // Among equals, the earlier run goes first.
        if (key_of(row, index_at(row, first + middle)) <= key_of(row, index_at(row, second + done - middle - 1))) low = middle + 1;
        else high = middle;
    }

    ivec2 at = ivec2(first + low, second + done - low), end = ivec2(first + in_first, second + in_second);
    ivec2 index = ivec2(index_at(row, at.x), index_at(row, at.y));
    uvec2 key = uvec2(key_of(row, index.x), key_of(row, index.y));
    for (int item = 0; item < items; item++) {
        bool from_first = at.y >= end.y || (at.x < end.x && key.x <= key.y);
        store_result(ivec4(from_first ? index.x : index.y), row, place + item);
        at += ivec2(from_first, !from_first);
        int next = index_at(row, from_first ? at.x : at.y);
        uint next_key = key_of(row, next);
        index = from_first ? ivec2(next, index.y) : ivec2(index.x, next);
        key = from_first ? uvec2(next_key, key.y) : uvec2(key.x, next_key);
    }
}

void main() {
{% include "include/grid.glsl" %}
    int lane = take(thread, LANES), row = thread, total = length_of(row), run = RUN, spans_wanted = SPANS_WANTED, lanes = LANES;
    for (int span = lane; ; span += lanes) {
        int pair = span, place = take(pair, spans_wanted) * SPAN;
        place += pair * 2 * run;
        if (place >= total) break;
        merge(row, total, place, run);
    }
}
