{% include "include/kernel.glsl" %}
{% include "include/attention.glsl" %}
// Merges what each part of the keys gave a query.

void main() {
{% include "include/grid.glsl" %}
    int keys = min(load_length().x, ROOM);
    vec2 softmax = NO_KEYS;
    vec4 sum = vec4(0);
    for (int part = 0; part * PART_KEYS < keys; part++) {
        vec2 factors = take_in(softmax, load_partial(batch, query, part, QUADS).xy);
        sum = sum * factors.x + load_partial(batch, query, part, quad) * factors.y;
    }
    store_result(weighted_mean(sum, softmax.y, keys), batch, query, quad);
}
