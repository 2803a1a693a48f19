// It is 1 for colours that only noise and resampling set apart, and 0 for those of different things.
float likeness(vec3 a, vec3 b) { return 1.0 - smoothstep(0.07, 0.17, distance(a, b)); }

bool is_inside(vec2 place) { return all(lessThanEqual(abs(place - 0.5), vec2(0.5))); }
