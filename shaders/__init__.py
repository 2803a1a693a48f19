"""Every line of GLSL, as strict Jinja templates."""

import hashlib
from functools import cache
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


@cache
def digest() -> str:
    """It changes whenever a template does."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.glsl"))))).hexdigest()


def render(template: str, /, **variables: object) -> str:
    """Return the source of one shader. `template` is a path under this folder, without `.glsl`."""
    return _TEMPLATES.get_template(f"{template}.glsl").render(variables)
