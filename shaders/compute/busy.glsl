#version 430
// Keeps a device busy for a chosen time, and tells how many turns of the loop it really made.
layout(local_size_x = 64) in;
layout(std430, binding = {{ binding }}) writeonly buffer Result { float turns; };
uniform int TURNS;
uniform float ONE;  // Unknown to the compiler, so that it cannot work the loop out beforehand.

void main() {
    float first = float(gl_LocalInvocationID.x), count = first;
    for (int turn = 0; turn < TURNS; turn++) count = count * ONE + 1.0;
    if (count < first || gl_GlobalInvocationID.x == 0u) turns = count;
}
