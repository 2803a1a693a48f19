#version 330
// It draws nothing. It is used only so that the driver takes the first sampler's settings from it.
uniform sampler2D source;
out vec4 pixel;

void main() {
    pixel = textureLod(source, vec2(0), 0.0);
}
