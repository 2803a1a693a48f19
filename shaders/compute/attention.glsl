{% include "include/kernel.glsl" %}
{% include "include/attention.glsl" %}
{% set inputs, results = range((constants.WIDTH + 3) // 4), range(constants.QUADS) %}
// One query against one part of the keys. `prepare` scales and masks a score.

vec4 real_lanes(vec4 x, int quad) {
    return 4 * quad + 4 <= WIDTH ? x : mix(vec4(0), x, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4(WIDTH)));
}

void main() {
{% include "include/grid.glsl" %}
    int keys = min(load_length().x, ROOM);
    {% for i in inputs %}
    vec4 query{{ i }} = real_lanes(load_queries(batch, query, {{ i }}), {{ i }});
    {% endfor %}
    {% for i in results %}
    vec4 sum{{ i }} = vec4(0);
    {% endfor %}

    vec2 softmax = NO_KEYS;
    for (int key = part * PART_KEYS; key < min(keys, (part + 1) * PART_KEYS); key++) {
        vec4 products = vec4(0);
        {% for i in inputs %}
        products = fma(query{{ i }}, real_lanes(load_keys(batch, key, {{ i }}), {{ i }}), products);
        {% endfor %}
        vec2 factors = take_in(softmax, vec2(prepare(vec4(dot(products, vec4(1))), batch, query, key).x, 1));
        {% for i in results %}
        sum{{ i }} = sum{{ i }} * factors.x + load_values(batch, key, {{ i }}) * factors.y;
        {% endfor %}
    }

    {% if constants.PARTS > 1 %}
    {% for i in results %}
    store_result(sum{{ i }}, batch, query, part, {{ i }});
    {% endfor %}
    store_result(softmax.xyxy, batch, query, part, QUADS);
    {% else %}
    {% for i in results %}
    store_result(weighted_mean(sum{{ i }}, softmax.y, keys), batch, query, {{ i }});
    {% endfor %}
    {% endif %}
}
