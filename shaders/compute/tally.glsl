{% include "include/kernel.glsl" %}
// How many of each CHUNK flags are set, or the sum of each CHUNK such tallies.
void main() {
{% include "include/grid.glsl" %}
    ivec4 sums = ivec4(0);
    for (int item = chunk * CHUNK; item < min(chunk * CHUNK + CHUNK, LENGTH); item += 4) {
        ivec4 found = {{ "to_bool" if first }}(load_source(row, item >> 2));
        sums += found * ivec4(lessThan(item + ivec4(0, 1, 2, 3), ivec4(LENGTH)));
    }
    store_result(ivec4(sums.x + sums.y + sums.z + sums.w), row, chunk);
}
