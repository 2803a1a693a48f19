#version 430
// Independent chains of multiply-adds that touch no memory: the most arithmetic that a device does.
layout(local_size_x = {{ threads }}) in;
layout(std430, binding = {{ binding }}) writeonly buffer Result { vec4 result; };

void main() {
    float seed = float(gl_GlobalInvocationID.x) * 1e-9, factor = 0.5 + seed;
    {% for chain in range(chains) %}
    vec4 sum{{ chain }} = seed + vec4(1, 2, 3, 4) + {{ 4 * chain }}.0;
    {% endfor %}
    for (int step = 0; step < {{ steps }}; step++) {
        {% for _ in range(unrolled) %}{% for chain in range(chains) %}
        sum{{ chain }} = fma(sum{{ chain }}, vec4(factor), vec4(seed));
        {% endfor %}{% endfor %}
    }
    vec4 total = vec4(0){% for chain in range(chains) %} + sum{{ chain }}{% endfor %};
    if (total.x < 0.0) result = total;  // Never, but the compiler cannot know.
}
