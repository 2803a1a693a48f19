// Motion is an offset, and how sure that is. A software renderer draws meshes into two channels much sooner than into
// four, so theirs has the second number, which is -1, 0 or 1, folded into y. No offset is over 4.
vec2 folded(vec2 offset, float sureness) { return offset + vec2(0, 16.0 * sureness); }

vec3 unfolded(vec4 motion) {
    float sureness = round(motion.y / 16.0);
    return motion.xyz + vec3(0, -16, 1) * sureness;
}

// A model paints a thing a little beyond its outline. These are the pixels that count as beside another.
const vec2 BESIDE[4] = vec2[](vec2(-2, -1), vec2(1, -2), vec2(2, 1), vec2(-1, 2));
