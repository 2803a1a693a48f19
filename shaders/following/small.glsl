// Reads the picture `now` as it looks at a smaller size.
uniform sampler2D now;
uniform vec2 small_pixel;

{% if taps %}
vec2 middle_of_pixel(vec2 place) { return (floor(place / small_pixel) + 0.5) * small_pixel; }

// Each tap is a linear filter's, and so covers four pixels.
vec4 small(vec2 middle) {
    vec4 sum = vec4(0);
    {% for y in range(taps) %}{% for x in range(taps) %}
    sum += textureLod(now, middle + small_pixel * vec2({{ (x + 0.5) / taps - 0.5 }}, {{ (y + 0.5) / taps - 0.5 }}), 0.0);
    {% endfor %}{% endfor %}
    return sum / {{ taps * taps }}.0;
}
{% else %}
vec2 middle_of_pixel(vec2 place) { return place; }
vec4 small(vec2 place) { return textureLod(now, place, 0.0); }
{% endif %}
