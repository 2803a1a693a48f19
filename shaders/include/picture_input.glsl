// A convolution's input as its window sees it: normalised, upsampled and padded as it is loaded.

// From a place in the padded picture to one in memory, or to -1 where the padding is zero.
// Threads past the edge of the result ask too, so every answer stays in range.
int locate(int place, int extent, int upsampling) {
    {% if padding == "reflect" %}
    place = abs(place);
    place = max(min(place, 2 * (extent - 1) - place), 0);
    {% elif padding == "constant" %}
    if (uint(place) >= uint(extent)) return -1;
    {% else %}
    place = clamp(place, 0, extent - 1);
    {% endif %}
    return int(uint(place) / uint(upsampling));
}

int input_row(int y, int tap) { return locate(y * STRIDE_Y + tap * DILATION_Y - PAD_Y, INPUT_Y, UPSAMPLING_Y); }
int input_column(int x, int offset) { return locate(x * STRIDE_X + offset - PAD_X, INPUT_X, UPSAMPLING_X); }

vec4 load_input(int batch, int y, int x, int quad) {
    {% if padding == "constant" %}
    vec4 value = prepare(load_source(batch, max(y, 0), max(x, 0), quad), batch, 0, 0, quad);
    return mix(value, vec4(0), bvec4((y | x) < 0));
    {% else %}
    return prepare(load_source(batch, y, x, quad), batch, 0, 0, quad);
    {% endif %}
}

// The spare lanes of the last quad may hold anything, and NaN times a zero weight is NaN.
vec4 real_lanes(vec4 value, int quad) {
    return INPUTS % 4 == 0 ? value : mix(vec4(0), value, lessThan(4 * quad + ivec4(0, 1, 2, 3), ivec4(INPUTS)));
}
