// Finishing and storing a convolution's sums. A tile may hang over the edge of the result.
// The epilogue runs outside the branch, so that the compiler can share its loads among a tile's results.
void store_output(vec4 sum, int batch, int y, int x, int channel_group, int quad, bool inside) {
    const int CHANNEL_QUADS = OUTPUT_QUADS / (SPREAD_Y * SPREAD_X);
    inside = inside && quad < OUTPUT_QUADS;
    quad = min(quad, OUTPUT_QUADS - 1);
    {% if spreads %}
    int place = quad;
    quad = take(place, CHANNEL_QUADS);
    x = x * SPREAD_X + take(place, SPREAD_X) - CUT_X;
    y = y * SPREAD_Y + place - CUT_Y;
    {% endif %}
    quad += channel_group * CHANNEL_QUADS;
    vec4 value = finish(sum, batch, int(min(uint(y), uint(RESULT_Y - 1))), int(min(uint(x), uint(RESULT_X - 1))), quad);
    if (inside && uint(y) < uint(RESULT_Y) && uint(x) < uint(RESULT_X)) store_result(value, batch, y, x, quad);
}
