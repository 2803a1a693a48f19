{% include "include/kernel.glsl" %}
void main() {
{% include "include/grid.glsl" %}
    int place = load_root(tree).x;
    for (int level = 0; level < DEPTH && place >= 0; level++) {
        ivec4 branch = load_branch(place, 0);
        float x = load_feature(row, branch.x >> TEST_BITS).x, threshold = load_threshold(place).x;
        // By its bits, since a driver may assume that no float is NaN.
        bool missing = (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u;
        int outcome = missing ? MISSING : x < threshold ? LESS : x == threshold ? EQUAL : GREATER;
        place = (branch.x & outcome) != 0 ? branch.y : branch.z;
    }
    store_result(ivec4(~place), row, tree);
}
