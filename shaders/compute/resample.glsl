{% include "include/kernel.glsl" %}
// Resizing and padding. A table gives each output index its taps on each axis: an input index and a weight.
void main() {
{% include "include/grid.glsl" %}
    {{ vector }} total = {{ vector }}(0);
    {% for axis, start, taps, _ in axes %}
    for (int i{{ axis }} = 0; i{{ axis }} < {{ taps }}; i{{ axis }}++) {
    vec4 tap{{ axis }} = load_table({{ start }} + at{{ axis }} * {{ taps }} + i{{ axis }}, 0);
    {% endfor %}
        {{ vector }} value = load_source(row, {% for axis, _, _, extent in axes %}clamp(int(tap{{ axis }}.x), 0, {{ extent - 1 }}), {% endfor %}quad);
        {% if weighted %}
        total += value{% for axis, _, _, _ in axes %} * tap{{ axis }}.y{% endfor %};
        {% elif fills %}
        total = {% for axis, _, _, _ in axes %}tap{{ axis }}.x >= 0.0 && {% endfor %}true ? value : load_fill();
        {% else %}
        total = value;
        {% endif %}
    {{ "}" * axes | length }}
    {% set place %}row, {% for axis, _, _, _ in axes %}at{{ axis }}, {% endfor %}quad{% endset %}
    store_result(finish(total, {{ place }}), {{ place }});
}
