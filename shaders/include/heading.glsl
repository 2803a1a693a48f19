// Turns -Z to an instance's heading, with its top toward `axis`.
mat3 heading(vec3 ahead) {
    if (dot(ahead, ahead) < 1e-30) return mat3(1);
    vec3 back = -normalize(ahead), side = cross(vec3{{ axis }}, back);
    side = dot(side, side) < 1e-12 ? vec3(1, 0, 0) : normalize(side);
    return mat3(side, cross(back, side), back);
}
