{% include "include/kernel.glsl" %}
// One pass towards a mean and a variance. Parts merge by their deviations from their own means (Chan, Golub and
// LeVeque), which stays accurate where a sum of squares would cancel.
void main() {
{% include "include/grid.glsl" %}
    float count = 0.0;
    vec4 mean = vec4(0), squares = vec4(0);
    for (int i = 0; i < LENGTH; i++) {
        int item = part * PART_STEP + i * ITEM_STEP;
        if (item < ITEMS) {
            {% if first %}
            float added = 1.0;
            {% else %}
            float added = load_source(2, item, row, quad).x;
            squares += load_source(1, item, row, quad);
            {% endif %}
            vec4 deviation = load_source(0, item, row, quad) - mean;
            float share = added / (count + added);
            mean += deviation * share;
            squares += deviation * deviation * (count * share);
            count += added;
        }
    }
    {% if last %}
    vec4 scale = load_gain(row, quad) / sqrt(squares / count + {{ epsilon }});
    store_result(scale, 0, row, quad);
    store_result(load_bias(row, quad) - mean * scale, 1, row, quad);
    {% else %}
    store_partial(mean, 0, part, row, quad);
    store_partial(squares, 1, part, row, quad);
    store_partial(vec4(count), 2, part, row, quad);
    {% endif %}
}
