// The elementwise functions of inference/graph/functions.py, on quads. A boolean is an integer, 0 or 1.
#define op_add(a, b) ((a) + (b))
#define op_subtract(a, b) ((a) - (b))
#define op_multiply(a, b) ((a) * (b))
#define op_negate(a) (-(a))
#define op_abs abs
#define op_floor floor
#define op_ceil ceil
#define op_sqrt sqrt
#define op_exp exp
#define op_log log
#define op_sigmoid(a) (1.0 / (1.0 + exp(-(a))))
#define op_less(a, b) ivec4(lessThan(a, b))
#define op_equal(a, b) ivec4(equal(a, b))

// Narrow types are held in 32 bits, and brought back into range after each step.
#define to_bool(a) ivec4(bvec4(a))
#define to_int8(a) ((a) << 24 >> 24)
#define to_int16(a) ((a) << 16 >> 16)
#define to_uint8(a) ((a) & 255u)
#define to_uint16(a) ((a) & 65535u)
#define to_float16(a) vec4(unpackHalf2x16(packHalf2x16((a).xy)), unpackHalf2x16(packHalf2x16((a).zw)))

// GLSL's own max and min drop a NaN.
{% for name, builtin in ("maximum", "max"), ("minimum", "min") %}
vec4 op_{{ name }}(vec4 a, vec4 b) { return mix(mix({{ builtin }}(a, b), a, isnan(a)), b, isnan(b)); }
ivec4 op_{{ name }}(ivec4 a, ivec4 b) { return {{ builtin }}(a, b); }
uvec4 op_{{ name }}(uvec4 a, uvec4 b) { return {{ builtin }}(a, b); }
{% endfor %}
{% if "op_where" in functions %}

vec4 op_where(ivec4 condition, vec4 a, vec4 b) { return mix(b, a, bvec4(condition)); }
ivec4 op_where(ivec4 condition, ivec4 a, ivec4 b) { return (a & -condition) | (b & ~-condition); }
uvec4 op_where(ivec4 condition, uvec4 a, uvec4 b) { return uvec4(op_where(condition, ivec4(a), ivec4(b))); }
{% endif %}
{% if "op_divide" in functions %}

vec4 op_divide(vec4 a, vec4 b) { return a / b; }
uvec4 op_divide(uvec4 a, uvec4 b) { return a / b; }
// Drivers differ on negative operands.
ivec4 op_divide(ivec4 a, ivec4 b) { return ivec4(uvec4(abs(a)) / uvec4(abs(b))) * sign(a) * sign(b); }
{% endif %}
{% if "op_power" in functions %}

// GLSL's pow is undefined for a negative base, and for zero to a power that is not positive.
vec4 op_power(vec4 a, vec4 b) {
    vec4 size = exp2(b * log2(abs(a)));
    size = mix(mix(size, vec4(1), equal(abs(a), vec4(1))), vec4(1), equal(b, vec4(0)));
    vec4 negative = mix(size, -size, notEqual(fract(b * 0.5), vec4(0)));
    negative = mix(negative, vec4(uintBitsToFloat(0x7fc00000u)), notEqual(b, floor(b)));
    return mix(size, negative, lessThan(a, vec4(0)));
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
