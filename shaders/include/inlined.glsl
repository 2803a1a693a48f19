{% set o, source = e.options, "load_" ~ e.name ~ "_source" %}
// A layer that is computed wherever it is read, and never stored.
vec4 load_{{ e.name }}(int batch, int y, int x, int quad) {
    {% if e.kind == "more_channels" %}
    vec4 total = {{ source }}(batch, y, x, min(quad, {{ (o.channels - 1) // 4 }}));
    total = mix({{ o.fill }}, total, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4({{ o.channels }})));
    {% elif e.kind == "resample" %}
    {% for axis, start, taps, extent in o.axes %}{% for tap in range(taps) %}
    vec4 {{ axis }}{{ tap }} = load_{{ e.name }}_table({{ start }} + {{ axis }} * {{ taps }} + {{ tap }}, 0);
    int {{ axis }}{{ tap }}_from = clamp(int({{ axis }}{{ tap }}.x), 0, {{ extent - 1 }});
    {% endfor %}{% endfor %}
    vec4 total = vec4(0);
    {% for i in range(o.axes[0][2]) %}{% for j in range(o.axes[1][2]) %}
    total += {{ source }}(batch, y{{ i }}_from, x{{ j }}_from, quad) * (y{{ i }}.y * x{{ j }}.y);
    {% endfor %}{% endfor %}
    {% else %}
    {% for axis in "yx" %}{% set i = loop.index0 %}{% for tap in range(o.size[i]) %}
    int {{ axis }}{{ tap }} = {{ axis }} * {{ o.strides[i] }} + {{ tap * o.dilations[i] - o.pads[i][0] }};
    int {{ axis }}{{ tap }}_from = clamp({{ axis }}{{ tap }}, 0, {{ o.extents[i] - 1 }});
    {% endfor %}{% endfor %}
    vec4 total = {{ o.start }}, value;
    {% for i in range(o.size[0]) %}{% for j in range(o.size[1]) %}
    value = {{ source }}(batch, y{{ i }}_from, x{{ j }}_from, quad);
    {% if o.overhangs %}
    value = mix({{ o.start }}, value, bvec4(y{{ i }} == y{{ i }}_from && x{{ j }} == x{{ j }}_from));
    {% endif %}
    {% if e.kind == "depthwise" %}
    total = fma(value, load_{{ e.name }}_weights({{ (i * o.size[1] + j) * o.quads }} + quad), total);
    {% else %}
    total = op_{{ o.function }}(total, value);
    {% endif %}
    {% endfor %}{% endfor %}
    {% endif %}
    return {{ e.name }}_finish(total, batch, min(y, {{ o.last[0] }}), min(x, {{ o.last[1] }}), quad);
}
