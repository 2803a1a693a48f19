#version 330
// Gives each place the flow of the patches nearby that suit its own colour, so that edges in the flow are the picture's.
uniform sampler2D now, before, patches;
uniform vec2 patch_step;
in vec2 uv;
out vec2 flow;

void main() {
    vec3 color = textureLod(now, uv, 0.0).rgb, sum = vec3(0);
    {% for x, y in [(0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1)] %}
    {
        vec2 trial = textureLod(patches, uv + patch_step * vec2({{ x }}, {{ y }}), 0.0).xy;
        vec3 error = textureLod(before, uv + trial, 0.0).rgb - color;
        sum += vec3(trial, 1) * {{ 1 if x else 4 }}.0 / (dot(error, error) + 1e-4);
    }
    {% endfor %}
    flow = sum.xy / sum.z;
}
