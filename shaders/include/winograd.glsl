{# A row of a matrix times the variables that `pattern` names by index, with no term for a zero. #}
{% macro mixture(row, pattern) -%}
{% for factor in row %}{% if factor %} {{ "-" if factor < 0 else "+" }} {{ "%.9e * " % (factor | abs) if factor | abs != 1 }}{{ pattern % loop.index0 }}{% endif %}{% endfor %}
{%- endmacro %}
{# One tile and quad to a thread. The last band may reach past the last tile. #}
{% macro find_tile() %}
    int batch = FIRST_TILE + tile;
    int left = take(batch, TILES_X) * TILE_X, top = take(batch, TILES_Y) * TILE_Y;
    bool inside = batch < BATCH;
    batch = min(batch, BATCH - 1);
{% endmacro %}
