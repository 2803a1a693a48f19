{% include "include/kernel.glsl" %}
{% include "include/overlap.glsl" %}
// Whether each candidate of a block is clear of the boxes kept from earlier blocks.
void main() {
{% include "include/grid.glsl" %}
    bool alive = START + item < load_eligible(row).x && load_kept(row, MOST - 1).x < 0;
    if (alive) {
        vec4 box = load_corners(row, START + item, 0);
        float threshold = load_threshold().x;
        for (int slot = 0; slot < MOST && alive; slot++) {
            int kept = load_kept(row, slot).x;
            if (kept < 0) break;
            alive = !overlap(box, load_corners(row, kept, 0), threshold);
        }
    }
    store_alive(ivec4(alive), row, item);
}
