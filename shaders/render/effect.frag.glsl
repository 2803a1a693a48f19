#version 330
// Goes before a user's shader that has no version line of its own.
uniform sampler2D source;
uniform vec2 resolution;
uniform float time;

in vec2 uv;
out vec4 color;
#line 1
{{ code }}
