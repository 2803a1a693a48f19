#version 330
// The affine map from a picture's colours to a result's, by least squares. Each of the four pixels is one column.
uniform sampler2D marked, result;
uniform mat3x2 to_source, to_window;
out vec4 column;
{% include "following/likeness.glsl" %}

const int ACROSS = 20, DOWN = 12;

void main() {
    mat4 inputs = mat4(1e-3), products = mat4(0);
    vec2 moments = vec2(0);
    for (int i = 0; i < ACROSS * DOWN; i++) {
        vec3 here = vec3((vec2(i % ACROSS, i / ACROSS) + 0.5) / vec2(ACROSS, DOWN), 1);
        vec4 color = vec4(textureLod(marked, to_source * here, 0.0).rgb - 0.5, 1), value = textureLod(result, here.xy, 0.0);
        if (!is_inside(to_source * here) || !is_inside(to_window * here) || !(dot(value, value) < 1e30)) continue;
        inputs += outerProduct(color, color);
        products += outerProduct(value, color);
        moments += vec2(value.r, value.r * value.r);
    }
    // In a picture of few colours the slopes are guesses, so they are held back.
    inputs += mat4(0.01, 0, 0, 0, 0, 0.01, 0, 0, 0, 0, 0.01, 0, 0, 0, 0, 0);
    mat4 map = products * inverse(inputs);
    {% if is_mask %}
    // Colour seldom tells what a mask covers. Unless it does here, the map gives an empty mask.
    float left = moments.y - dot(transpose(map)[0], transpose(products)[0]);
    if (!(left < 0.05 * (moments.y - moments.x * moments.x / inputs[3][3]))) map = mat4(vec4(0), vec4(0), vec4(0), vec4(0, 0, 0, map[3].a));
    {% endif %}
    column = map[int(gl_FragCoord.x)];
}
