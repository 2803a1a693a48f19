// What both directions between a texture and a tensor share. The includer defines `fetch`.
uniform mat3x2 to_source;  // From a destination pixel to the source's pixels.
uniform mat3x2 to_window;  // And to a unit square, outside which the fill shows.
uniform ivec2 source_size, picture_size;
uniform ivec4 steps;       // Elements to the tensor's next column, row and channel, and its first element.
uniform vec4 fill, scale, bias;

vec3 decode(vec3 c) {
    return mix(pow(max(c + 0.055, 0.0) / 1.055, vec3(2.4)), c / 12.92, lessThan(c, vec3(0.04045)));
}

vec3 encode(vec3 c) {
    return mix(1.055 * pow(max(c, 1e-9), vec3(1.0 / 2.4)) - 0.055, c * 12.92, lessThan(c, vec3(0.0031308)));
}

vec4 convert_color(vec4 color) {
    {% for curve in curves %}
    color.rgb = {{ curve }}(color.rgb);
    {% endfor %}
    return color;
}

// The source's channels in the destination's order. One that it lacks is black, or opaque.
vec4 selected(vec4 value) {
    vec4 result = vec4(0, 0, 0, 1);
    {% for index in selection %}{% if index >= 0 %}
    result[{{ loop.index0 }}] = value[{{ index }}];
    {% endif %}{% endfor %}
    return result;
}

vec4 fetch(ivec2 pixel);

// Zero times an infinite pixel would be NaN.
vec4 blend(vec4 a, vec4 b, float part) { return mix(a * (1.0 - part) + b * part, a, bvec4(part == 0.0)); }

// Filtered here rather than by the sampler: exact on every device, whatever the texture's own settings.
vec4 resample(vec2 center, out bool shown) {
    vec2 place = to_source * vec3(center, 1), last = vec2(source_size - 1);
    vec4 both = vec4(place, to_window * vec3(center, 1));
    shown = all(greaterThanEqual(both, vec4(0))) && all(lessThanEqual(both, vec4(source_size, 1, 1)));
    place = mix(vec2(0), place, bvec2(shown));  // NaN is not shown, and may pass through a clamp.
    {% if blends %}
    place = clamp(place - 0.5, vec2(0), last);
    vec2 part = fract(place);
    ivec2 low = ivec2(place), high = ivec2(ceil(place));
    vec4 first = blend(fetch(low), fetch(ivec2(high.x, low.y)), part.x);
    return blend(first, blend(fetch(ivec2(low.x, high.y)), fetch(high), part.x), part.y);
    {% else %}
    // A place exactly between two pixels goes to the same one on every device.
    return fetch(ivec2(clamp(place + 1e-3, vec2(0), last)));
    {% endif %}
}
