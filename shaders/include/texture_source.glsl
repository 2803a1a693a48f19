{% include "include/conversion.glsl" %}
uniform sampler2D source;

vec4 fetch(ivec2 pixel) { return convert_color(texelFetch(source, pixel, 0)); }

// The tensor's channels at one of its pixels.
vec4 channels_at(ivec2 pixel) {
    bool shown;
    vec4 color = resample(vec2(pixel) + 0.5, shown);
    vec4 values = selected(shown ? color : fill) * scale + bias;
    {% if limits %}
    values = mix(values, vec4(0), isnan(values));  // GLSL does not say which integer NaN becomes.
    values = clamp(floor(values + 0.5), {{ limits[0] }}.0, {{ limits[1] }}.0);
    {% endif %}
    return values;
}
