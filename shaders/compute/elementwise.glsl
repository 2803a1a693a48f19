{% include "include/kernel.glsl" %}
void main() {
{% include "include/grid.glsl" %}
    store_result({{ "load_source" if copies else "finish" }}(row, quad), row, quad);
}
