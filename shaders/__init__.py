"""Every line of GLSL, as strict Jinja templates."""

import hashlib
import re
from functools import cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket


class _Bytecode(jinja2.BytecodeCache):
    """Compiled templates, in a form that can pass from one process to another."""

    def __init__(self) -> None:
        self.by_name: dict[str, bytes] = {}

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return name.removesuffix(".glsl")

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self.by_name.get(bucket.key, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self.by_name[bucket.key] = bucket.bytecode_to_string()


_BYTECODE = _Bytecode()
_INCLUDE = re.compile(r'{% (?:include|import|from) "([\w/.]+)\.glsl"')
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
    bytecode_cache=_BYTECODE,
)


@cache
def digest() -> str:
    """It changes whenever a template does."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.glsl"))))).hexdigest()


def render(template: str, /, **variables: object) -> str:
    """Return the source of one shader. `template` is a path under this folder, without `.glsl`."""
    return _TEMPLATES.get_template(f"{template}.glsl").render(variables)


@cache
def parts_of(template: str) -> tuple[str, ...]:
    """A template and all that it includes."""
    included = _INCLUDE.findall((Path(__file__).parent / f"{template}.glsl").read_text(encoding="utf-8"))
    return tuple(dict.fromkeys([*(part for each in included for part in parts_of(each)), template]))


def is_compiled(template: str) -> bool:
    return template in _BYTECODE.by_name


def bytecode_of(template: str) -> bytes:
    """Compiling a template takes up to 50 ms of Python, so a helper does it for a frame loop."""
    _TEMPLATES.get_template(f"{template}.glsl")
    return _BYTECODE.by_name[template]


def adopt(template: str, bytecode: bytes) -> None:
    """Take what `bytecode_of` gave elsewhere. Jinja ignores it if it is for another text or another Python."""
    _BYTECODE.by_name[template] = bytecode
