// Quotients and roots that are rounded correctly. GLSL lets a driver's own be a few units off in the last place, so
// that floor(b / b) can be 0. Each of these estimates the 24 bits of its result, and corrects them by a remainder in
// integers. That remainder is small, so the overflows on the way to it cancel.
ivec4 exponent_of(vec4 a) { return (floatBitsToInt(a) >> 23) & 255; }
ivec4 mantissa_of(vec4 a) { return (floatBitsToInt(a) & 0x7fffff) | 0x800000; }
// Zeros, infinities, NaN and numbers too small to be normal are left to the driver.
ivec4 is_normal(ivec4 exponent) { return ivec4(lessThan(uvec4(exponent - 1), uvec4(254))); }

vec4 op_exact_divide(vec4 a, vec4 b) {
    ivec4 top = mantissa_of(a), bottom = mantissa_of(b), smaller = ivec4(lessThan(top, bottom));
    ivec4 exponent = exponent_of(a) - exponent_of(b) + 127 - smaller;
    top <<= smaller;
    vec4 inverse = 1.0 / vec4(bottom);
    ivec4 digits = ivec4(vec4(top) * inverse * 8388608.0);
    digits += ivec4(floor(vec4((top << 23) - digits * bottom) * inverse));
    digits += ivec4(greaterThan(2 * ((top << 23) - digits * bottom), bottom));
    ivec4 bits = (((exponent - 1) << 23) + digits) | ((floatBitsToInt(a) ^ floatBitsToInt(b)) & (1 << 31));
    return mix(a / b, intBitsToFloat(bits), bvec4(is_normal(exponent_of(a)) & is_normal(exponent_of(b)) & is_normal(exponent)));
}

vec4 op_exact_sqrt(vec4 a) {
    ivec4 exponent = exponent_of(a) + 127, square = mantissa_of(a) << (exponent & 1);
    ivec4 digits = ivec4(sqrt(vec4(square) * 8388608.0));
    digits += ivec4(floor(vec4((square << 23) - digits * digits) / vec4(2 * digits)));
    digits += ivec4(greaterThan((square << 23) - digits * digits, digits));
    ivec4 bits = (((exponent >> 1) - 1) << 23) + digits;
    return mix(op_sqrt(a), intBitsToFloat(bits), bvec4(is_normal(floatBitsToInt(a) >> 23)));
}
