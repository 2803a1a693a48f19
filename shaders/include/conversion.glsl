// What both directions between a texture and a tensor share. The includer defines `fetch`.
uniform mat3x2 to_source;  // From a destination pixel to the source's pixels.
uniform mat3x2 to_window;  // And to a unit square, outside which the fill shows.
uniform ivec2 source_size, picture_size;
uniform ivec4 steps;       // Elements to the tensor's next column, row and channel, and its first element.
uniform ivec4 selection;   // For each destination channel, the source channel.
uniform int taps;          // 1 or 4. A loop, because a software renderer runs both sides of a branch.
uniform vec4 fill, scale, bias;

vec3 decode(vec3 c) { return mix(pow(max(c + 0.055, 0.0) / 1.055, vec3(2.4)), c / 12.92, lessThan(c, vec3(0.04045))); }
vec3 encode(vec3 c) { return mix(1.055 * pow(max(c, 1e-9), vec3(1.0 / 2.4)) - 0.055, c * 12.92, lessThan(c, vec3(0.0031308))); }

vec4 convert_color(vec4 color) {
    {% for curve in curves %}
    color.rgb = {{ curve }}(color.rgb);
    {% endfor %}
    return color;
}

float pick(vec4 value, int index) { return index == 0 ? value.x : index == 1 ? value.y : index == 2 ? value.z : value.w; }
vec4 selected(vec4 value) { return vec4(pick(value, selection.x), pick(value, selection.y), pick(value, selection.z), pick(value, selection.w)); }

vec4 fetch(ivec2 pixel);

// Filtered here rather than by the sampler: exact on every device, whatever the texture's own settings.
vec4 resample(vec2 center, out bool shown) {
    vec2 place = to_source * vec3(center, 1), window = to_window * vec3(center, 1);
    shown = all(greaterThanEqual(vec4(place, window), vec4(0))) && all(lessThanEqual(vec4(place, window), vec4(source_size, 1, 1)));
    // A place exactly between two pixels goes to the same one on every device.
    vec2 start = taps == 1 ? floor(place + 1e-3) : place - 0.5, part = fract(start);
    vec4 total = vec4(0);
    for (int tap = 0; tap < taps; tap++) {
        ivec2 side = ivec2(tap & 1, tap >> 1);
        vec2 weight = mix(1.0 - part, part, bvec2(side));
        total += weight.x * weight.y * fetch(clamp(ivec2(floor(start)) + side, ivec2(0), source_size - 1));
    }
    return total;
}
