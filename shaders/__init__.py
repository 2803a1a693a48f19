"""Every line of GLSL, as strict Jinja templates."""

from pathlib import Path

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)


def render(template: str, /, **variables: object) -> str:
    """Return the source of one shader. `template` is a path under this folder, without `.glsl`."""
    return _TEMPLATES.get_template(f"{template}.glsl").render(variables)
