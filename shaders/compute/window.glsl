{% include "include/kernel.glsl" %}
{% set outer = "batch, channel_group" if weighted else "batch" %}
// A sliding window of any rank, one quad of results to a thread: pooling, or with weights a convolution.
void main() {
{% include "include/grid.glsl" %}
    {{ vector }} total = {{ start }};
    for (int step = 0; step < STEPS; step++) {
        int channel = step;
        bool inside = true;
        {% for axis in axes | reverse %}
        {% set i = loop.revindex0 %}
        int from{{ i }} = at{{ i }} * {{ axis.stride }} + take(channel, {{ axis.size }}) * {{ axis.dilation }} - {{ axis.pads[0] }};
        inside = inside && uint(from{{ i }}) < {{ axis.extent }}u;
        {% endfor %}
        if (inside) {
            {{ vector }} value = load_source({{ outer }}, {% for _ in axes %}from{{ loop.index0 }}, {% endfor %}{{ "channel" if weighted else "quad" }});
            total = op_{{ function }}(total, value{{ " * load_weights(channel_group, step, quad)" if weighted }});
        }
    }
    {% set place %}{{ outer }}, {% for _ in axes %}at{{ loop.index0 }}, {% endfor %}quad{% endset %}
    store_result(finish(total, {{ place }}), {{ place }});
}
