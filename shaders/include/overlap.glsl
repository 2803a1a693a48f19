// Whether two boxes, each as its low and high corners, share too much of their union.
bool overlap(vec4 a, vec4 b, float threshold) {
    vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
    float common_area = sides.x * sides.y;
    float both = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y);
    return common_area > 0.0 && common_area / (both - common_area) > threshold;
}
