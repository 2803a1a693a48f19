{% include "include/kernel.glsl" %}
{% include "include/picture_output.glsl" %}
// Adds the parts of a convolution's split sums, and finishes them.
void main() {
{% include "include/grid.glsl" %}
    vec4 sum = vec4(0);
    for (int part = 0; part < PARTS; part++)
        sum += load_sums(part * BATCH + batch, y, x, channel_group * OUTPUT_QUADS + quad);
    store_output(sum, batch, y, x, channel_group, quad, true);
}
