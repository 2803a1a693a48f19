// A convolution's input as its window sees it: normalised, upsampled and padded as it is loaded.

// From a place in the padded picture to one in memory, or to -1 where the padding is zero.
// Threads past the edge of the result ask too, so every answer stays in range.
int locate(int place, int extent, int upsampling) {
    {% if padding == "reflect" %}
    place = abs(place);
    place = max(min(place, 2 * (extent - 1) - place), 0);
    {% elif padding == "constant" %}
    if (uint(place) >= uint(extent)) return -1;
    {% elif padding == "inlined" %}
    // A depthwise layer keeps its own loads in range. Left plain, they are seen to be the same for neighbouring pixels.
    {% else %}
    place = clamp(place, 0, extent - 1);
    {% endif %}
    return int(uint(place) / uint(upsampling));
}

int input_row(int y, int tap) { return locate(y * STRIDE_Y + tap * DILATION_Y - PAD_Y, INPUT_Y, UPSAMPLING_Y); }
int input_column(int x, int offset) { return locate(x * STRIDE_X + offset - PAD_X, INPUT_X, UPSAMPLING_X); }

vec4 as_input(vec4 loaded, int batch, int y, int x, int quad) {
    vec4 value = prepare(loaded, batch, 0, 0, quad);
    return {{ "mix(value, vec4(0), bvec4((y | x) < 0))" if padding == "constant" else "value" }};
}

{% if along_rows is defined and along_rows %}
// A picture of few channels is read as it lies, in quads along a row. `at` counts them from the pixel `left` of the result.
vec4 load_along_row(int batch, int plane, int y, int left, int at) {
    int quad = (left * STRIDE_X * {{ along_rows.floats }} >> 2) + at;
    return load_source(batch, plane, max(y, 0), clamp(quad, 0, (INPUT_X * {{ along_rows.floats }} >> 2) - 1));
}
{% else %}
vec4 load_input(int batch, int y, int x, int quad) {
    {% set place = "max(y, 0), max(x, 0)" if padding == "constant" else "y, x" %}
    return as_input(load_source(batch, {{ place }}, quad), batch, y, x, quad);
}
{% endif %}

// The spare lanes of the last quad may hold anything, and NaN times a zero weight is NaN.
vec4 real_lanes(vec4 value, int quad) {
    return INPUTS % 4 == 0 ? value : mix(vec4(0), value, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4(INPUTS)));
}
