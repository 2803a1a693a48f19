// A softmax that is kept up as keys come: the largest score so far, and the sum of exponentials relative to it.
// It starts finite, so that a score of -infinity adds nothing.
#define NO_KEYS vec2(uintBitsToFloat(0xff7fffffu), 0)

// Takes in more keys, and gives the factors for the sums so far and for the new ones.
vec2 take_in(inout vec2 softmax, vec2 more) {
    float ratio = exp(-abs(softmax.x - more.x));
    vec2 factors = softmax.x < more.x ? vec2(ratio, 1) : vec2(1, ratio);
    // A score of NaN or +infinity makes the whole softmax NaN, which exp does not do on every driver.
    float fault = isnan(more.x) || more.x == uintBitsToFloat(0x7f800000u) ? uintBitsToFloat(0x7fc00000u) : 0.0;
    softmax = vec2(max(softmax.x, more.x), dot(factors, vec2(softmax.y, more.y)) + fault);
    return factors;
}

vec4 weighted_mean(vec4 sum, float total, int keys) {
    bool gives_zeros = {{ {"nan": "true", "hidden": "!isnan(total)"}.get(zero_for, "keys <= 0") }};
    return total > 0.0 ? sum / total : gives_zeros ? vec4(0) : vec4(uintBitsToFloat(0x7fc00000u));
}
