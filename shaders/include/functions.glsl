// The elementwise functions of inference/graph/functions.py, on quads. A boolean is an integer, 0 or 1.
#define op_add(a, b) ((a) + (b))
#define op_subtract(a, b) ((a) - (b))
#define op_multiply(a, b) ((a) * (b))
#define op_negate(a) (-(a))
#define op_abs abs
#define op_floor floor
#define op_ceil ceil
#define op_exp exp
#define op_sigmoid(a) (1.0 / (1.0 + exp(-(a))))
#define op_round roundEven
#define op_bitwise_and(a, b) ((a) & (b))
#define op_bitwise_or(a, b) ((a) | (b))
#define op_bitwise_xor(a, b) ((a) ^ (b))
#define op_isnan(a) ivec4(isnan(a))
#define op_less(a, b) ivec4(lessThan(a, b))
#define op_equal(a, b) ivec4(equal(a, b))

// Narrow types are held in 32 bits, and brought back into range after each step.
#define to_bool(a) ivec4(bvec4(a))
#define to_int8(a) ((a) << 24 >> 24)
#define to_int16(a) ((a) << 16 >> 16)
#define to_uint8(a) ((a) & 255u)
#define to_uint16(a) ((a) & 65535u)
uvec2 to_halves(vec4 a) { return uvec2(packHalf2x16(a.xy), packHalf2x16(a.zw)); }
vec4 from_halves(uvec2 a) { return vec4(unpackHalf2x16(a.x), unpackHalf2x16(a.y)); }

// GLSL's own are undefined below zero, and its logarithm at zero too.
#define NOT_A_NUMBER vec4(uintBitsToFloat(0x7fc00000u))
#define INFINITE vec4(uintBitsToFloat(0x7f800000u))
vec4 op_sqrt(vec4 a) { return mix(sqrt(a), NOT_A_NUMBER, lessThan(a, vec4(0))); }
vec4 op_log(vec4 a) { return mix(mix(log(a), -INFINITE, equal(a, vec4(0))), NOT_A_NUMBER, lessThan(a, vec4(0))); }

// GLSL's own max and min drop a NaN.
{% for name, builtin in ("maximum", "max"), ("minimum", "min") %}
vec4 op_{{ name }}(vec4 a, vec4 b) { return mix(mix({{ builtin }}(a, b), a, isnan(a)), b, isnan(b)); }
ivec4 op_{{ name }}(ivec4 a, ivec4 b) { return {{ builtin }}(a, b); }
uvec4 op_{{ name }}(uvec4 a, uvec4 b) { return {{ builtin }}(a, b); }
{% endfor %}
{% if "op_exact_divide" in functions or "op_exact_sqrt" in functions %}

{% include "include/exact.glsl" %}
{% endif %}
{% for name, sign in (("add", "+"), ("subtract", "-"), ("multiply", "*")) if "op_exact_" ~ name in functions %}

// Neither fused nor regrouped with its neighbours.
vec4 op_exact_{{ name }}(vec4 a, vec4 b) {
    precise vec4 result = a {{ sign }} b;
    return result;
}
{% endfor %}
{% if "hidden" in functions %}

// The same number, of which the compiler knows nothing. This is never set, so it is 0.
uniform uint NO_BITS;
vec4 hidden(vec4 a) { return uintBitsToFloat(floatBitsToUint(a) ^ NO_BITS); }
{% endif %}
{% if "to_float16" in functions %}

// To the nearest, and ties to even. GLSL does not say how packHalf2x16 rounds.
vec4 to_float16(vec4 a) {
    uvec4 bits = floatBitsToUint(a);
    vec4 rounded = uintBitsToFloat((bits + 0xfffu + ((bits >> 13) & 1u)) & ~0x1fffu);
    rounded = mix(rounded, roundEven(a * 16777216.0) * 5.9604644775390625e-8, lessThan(abs(a), vec4(6.103515625e-5)));
    return mix(a * INFINITE, rounded, lessThan(abs(a), vec4(65520)));
}
{% endif %}
{% if "float_to_int" in functions or "float_to_uint" in functions %}

// GLSL's own conversions are undefined out of range. These stop at the ends of 32 bits, and NaN becomes 0.
ivec4 float_to_int(vec4 a) {
    ivec4 whole = ivec4(clamp(mix(a, vec4(0), isnan(a)), -2147483648.0, 2147483520.0));
    return whole + 127 * ivec4(greaterThan(a, vec4(2147483520.0)));
}

// A negative number wraps, as it does by way of a signed integer.
uvec4 float_to_uint(vec4 a) {
    uvec4 above = uvec4(min(mix(vec4(0), a, greaterThan(a, vec4(0))), 4294967040.0));
    ivec4 below = ivec4(max(mix(vec4(0), a, lessThan(a, vec4(0))), -2147483648.0));
    return above + uvec4(below) + 255u * uvec4(greaterThan(a, vec4(4294967040.0)));
}
{% endif %}
{% if "op_where" in functions %}

vec4 op_where(ivec4 condition, vec4 a, vec4 b) { return mix(b, a, bvec4(condition)); }
ivec4 op_where(ivec4 condition, ivec4 a, ivec4 b) { return (a & -condition) | (b & ~-condition); }
uvec4 op_where(ivec4 condition, uvec4 a, uvec4 b) { return uvec4(op_where(condition, ivec4(a), ivec4(b))); }
{% endif %}
{% if "op_divide" in functions %}

vec4 op_divide(vec4 a, vec4 b) { return a / b; }
// Drivers differ on negative operands, and on a divisor of zero. That gives 0 here, as in NumPy.
uvec4 op_divide(uvec4 a, uvec4 b) { return a / max(b, 1u) * min(b, 1u); }
ivec4 op_divide(ivec4 a, ivec4 b) { return ivec4(uvec4(abs(a)) / max(uvec4(abs(b)), 1u)) * sign(a) * sign(b); }
{% endif %}
{% if "op_power" in functions %}

// GLSL's pow is undefined for a negative base, and for zero to a power that is not positive.
vec4 op_power(vec4 a, vec4 b) {
    vec4 limit = mix(INFINITE, vec4(0), notEqual(lessThan(abs(a), vec4(1)), lessThan(b, vec4(0))));
    bvec4 at_an_end = bvec4(ivec4(equal(a, vec4(0))) | ivec4(isinf(a)) | ivec4(isinf(b)));
    vec4 size = mix(exp2(b * log2(abs(a))), limit, at_an_end);
    size = mix(size, NOT_A_NUMBER, bvec4(ivec4(isnan(a)) | ivec4(isnan(b))));
    size = mix(mix(size, vec4(1), equal(abs(a), vec4(1))), vec4(1), equal(b, vec4(0)));
    vec4 negative = mix(size, -size, equal(fract(b * 0.5), vec4(0.5)));
    negative = mix(negative, NOT_A_NUMBER, bvec4(ivec4(notEqual(b, floor(b))) & ~ivec4(at_an_end)));
    return mix(size, negative, lessThan(floatBitsToInt(a), ivec4(0)));
}

uvec4 op_power(uvec4 a, uvec4 b) {
    uvec4 result = uvec4(1);
    for (; any(bvec4(b)); b >>= 1, a *= a) result *= (a - 1u) * (b & 1u) + 1u;
    return result;
}

ivec4 op_power(ivec4 a, ivec4 b) {
    ivec4 whole = ivec4(greaterThanEqual(b, ivec4(0))) | ivec4(equal(abs(a), ivec4(1)));
    return whole * ivec4(op_power(uvec4(a), uvec4(abs(b))));
}
{% endif %}
{% if "op_tanh" in functions %}

// Some drivers' tanh overflows to NaN, and the exponential form cancels near zero.
vec4 op_tanh(vec4 a) {
    vec4 decay = exp(-2.0 * abs(a)), square = a * a;
    vec4 series = a + a * square * (-1.0 / 3.0 + square * (2.0 / 15.0 - square * (17.0 / 315.0)));
    return mix(sign(a) * (1.0 - decay) / (1.0 + decay), series, lessThan(square, vec4(0.04)));
}
{% endif %}
{% if "op_erf" in functions %}

// Abramowitz and Stegun's formula 7.1.26.
vec4 op_erf(vec4 a) {
    vec4 t = 1.0 / (1.0 + 0.3275911 * abs(a));
    vec4 series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return sign(a) * (1.0 - series * exp(-a * a));
}
{% endif %}
{% if "op_remainder" in functions %}

uvec4 op_remainder(uvec4 a, uvec4 b) { return a % max(b, 1u); }
ivec4 op_remainder(ivec4 a, ivec4 b) { return ivec4(op_remainder(uvec4(abs(a)), uvec4(abs(b)))) * sign(a); }

// Long division, in which every subtraction is exact. a - trunc(a / b) * b is not, once the quotient is large.
vec4 op_remainder(vec4 a, vec4 b) {
    bvec4 undefined = bvec4(ivec4(isnan(a)) | ivec4(isinf(a)) | ivec4(isnan(b)) | ivec4(equal(b, vec4(0))));
    // The bits of positive floats are in the same order as their values.
    uvec4 rest = floatBitsToUint(mix(abs(a), vec4(0), undefined)), divisor = floatBitsToUint(mix(abs(b), vec4(1), undefined));
    for (int i = 0; i < 280 && any(greaterThanEqual(rest, divisor)); i++) {
        uvec4 multiple = divisor + ((rest - divisor) & 0x7f800000u);
        vec4 less = uintBitsToFloat(rest) - uintBitsToFloat(multiple);
        rest = floatBitsToUint(mix(uintBitsToFloat(rest), less, greaterThanEqual(rest, divisor)));
    }
    return mix(uintBitsToFloat(rest | (floatBitsToUint(a) & 0x80000000u)), NOT_A_NUMBER, undefined);
}
{% endif %}
{% if "op_shift_left" in functions or "op_shift_right" in functions %}

// GLSL leaves a shift by 32 or more undefined. A negative one counts as that.
uvec4 op_shift_left(uvec4 a, uvec4 b) { return (a << min(b, 31u)) * uvec4(lessThan(b, uvec4(32))); }
uvec4 op_shift_right(uvec4 a, uvec4 b) { return (a >> min(b, 31u)) * uvec4(lessThan(b, uvec4(32))); }
ivec4 op_shift_left(ivec4 a, ivec4 b) { return ivec4(op_shift_left(uvec4(a), uvec4(b))); }
ivec4 op_shift_right(ivec4 a, ivec4 b) { return a >> min(uvec4(b), 31u); }
{% endif %}
{% if "op_expm1" in functions %}

vec4 op_expm1(vec4 a) {
    vec4 series = a + a * a * (1.0 / 2 + a * (1.0 / 6 + a * (1.0 / 24 + a * (1.0 / 120 + a * (1.0 / 720 + a / 5040)))));
    return mix(exp(a) - 1.0, series, lessThan(abs(a), vec4(0.4)));
}
{% endif %}
{% if "op_log1p" in functions %}

// Near zero, by the series of 2 atanh(a / (2 + a)).
vec4 op_log1p(vec4 a) {
    vec4 t = a / (2.0 + a), square = t * t;
    vec4 series = 2.0 * t * (1.0 + square * (1.0 / 3 + square * (1.0 / 5 + square * (1.0 / 7 + square / 9))));
    return mix(op_log(1.0 + a), series, lessThan(abs(a), vec4(0.35)));
}
{% endif %}
{% if "op_sin" in functions or "op_cos" in functions %}

// A driver's own is rough beyond a few turns. This takes off quarter turns in four parts, the first three exact
// up to about 100,000, and then uses Taylor's series.
vec4 sine(vec4 a, int quarters) {
    vec4 turns = roundEven(a * 0.636619772);
    precise vec4 x = a - turns * 1.5703125 - turns * 4.825592041015625e-4 - turns * 1.2665987014770508e-6 - turns * 9.920935796805e-10;
    vec4 s = x * x;
    vec4 odd = x + x * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880)));
    vec4 even = 1.0 + s * (-1.0 / 2 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320)));
    ivec4 quadrant = ivec4(turns) + quarters;
    vec4 result = mix(odd, even, bvec4(quadrant & 1));
    result = mix(result, -result, bvec4(quadrant & 2));
    return mix(result, sin(a + 1.57079633 * quarters), greaterThan(abs(a), vec4(1e5)));
}
#define op_sin(a) sine(a, 0)
#define op_cos(a) sine(a, 1)
{% endif %}
{% if "op_atan" in functions %}

// Drivers' own can be wrong in the fourth digit. Two identities bring the argument to where the series is short.
vec4 op_atan(vec4 a) {
    bvec4 steep = greaterThan(abs(a), vec4(1));
    vec4 t = mix(abs(a), 1.0 / abs(a), steep);
    bvec4 far = greaterThan(t, vec4(0.41421356));
    t = mix(t, (t - 1.0) / (t + 1.0), far);
    vec4 s = t * t;
    vec4 angle = t + t * s * (-1.0 / 3 + s * (1.0 / 5 + s * (-1.0 / 7 + s * (1.0 / 9 + s * (-1.0 / 11 + s * (1.0 / 13 - s / 15))))));
    angle = mix(angle, angle + 0.785398163, far);
    angle = mix(angle, 1.57079633 - angle, steep);
    return mix(angle, -angle, lessThan(a, vec4(0)));
}
{% endif %}
