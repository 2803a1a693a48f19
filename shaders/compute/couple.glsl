{% include "include/kernel.glsl" %}
// The classes lie along the lanes of a few quads, and the spare lanes are kept at zero.
ivec4 classes(int quad) { return 4 * quad + ivec4(0, 1, 2, 3); }
vec4 real(vec4 x, int quad) { return mix(vec4(0.0), x, lessThan(classes(quad), ivec4(CLASSES))); }
vec4 only(int line, int quad) { return vec4(equal(classes(quad), ivec4(line))); }

void main() {
{% include "include/grid.glsl" %}
    {% for q in range(quads) %}
    vec4 p{{ q }} = real(vec4(1.0 / float(CLASSES)), {{ q }});
    {% endfor %}
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        {% for q in range(quads) %}
        vec4 qp{{ q }} = vec4(0.0);
        {% endfor %}
        for (int line = 0; line < CLASSES; line++) {
            float share = 0.0{% for q in range(quads) %} + dot(p{{ q }}, only(line, {{ q }})){% endfor %};
            {% for q in range(quads) %}
            qp{{ q }} += share * real(load_matrix(row, line, {{ q }}), {{ q }});
            {% endfor %}
        }
        float pqp = 0.0{% for q in range(quads) %} + dot(p{{ q }}, qp{{ q }}){% endfor %};
        vec4 error = vec4(0.0);
        {% for q in range(quads) %}
        error = max(error, real(abs(qp{{ q }} - pqp), {{ q }}));
        {% endfor %}
        if (all(lessThan(error, vec4({{ "%.9e" % tolerance }})))) break;
        for (int line = 0; line < CLASSES; line++) {
            float excess = 0.0, diagonal = 0.0;
            {% for q in range(quads) %}
            vec4 m{{ q }} = real(load_matrix(row, line, {{ q }}), {{ q }});
            excess += dot(p{{ q }} - only(line, {{ q }}), qp{{ q }});
            diagonal += dot(m{{ q }}, only(line, {{ q }}));
            {% endfor %}
            float change = excess / diagonal;
            {% for q in range(quads) %}
            p{{ q }} = (p{{ q }} + change * only(line, {{ q }})) / (1.0 + change);
            qp{{ q }} = (qp{{ q }} + change * m{{ q }}) / (1.0 + change);
            {% endfor %}
        }
    }
    {% for q in range(quads) %}
    store_result(p{{ q }}, row, {{ q }});
    {% endfor %}
}
