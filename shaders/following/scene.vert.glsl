#version 330
// A corner where it is now, and where it was in a marked picture.
uniform mat4 matrix_now, matrix_then;
in vec3 position;
out vec4 then;
{% if surveys %}
flat out float instance;
{% endif %}
{% if cut_out %}
in vec2 uv;
out vec2 coordinate;
{% endif %}
{% for time in ("now", "then") %}
{% for name, default in defaults %}
{% if name in columns %}
in float {{ name }}_{{ time }};
{% else %}
const float {{ name }}_{{ time }} = {{ default }};
{% endif %}
{% endfor %}
{% endfor %}
{% include "include/heading.glsl" %}

void main() {
    {% for t, place in [("now", "gl_Position")] + ([] if surveys else [("then", "then")]) %}
    {{ place }} = matrix_{{ t }} * vec4(
        heading(vec3(dx_{{ t }}, dy_{{ t }}, dz_{{ t }})) * position * scale_{{ t }} + vec3(x_{{ t }}, y_{{ t }}, z_{{ t }}), 1
    );
    {% endfor %}
    {% if surveys %}
    then = gl_Position;
    instance = float(gl_InstanceID);
    {% endif %}
    {% if cut_out %}
    coordinate = uv;
    {% endif %}
}
