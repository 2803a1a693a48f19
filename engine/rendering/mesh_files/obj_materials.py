"""The materials of an OBJ file, from its MTL files."""

import re
from functools import cache, partial

import numpy as np

from framefit.engine.rendering.color import srgb_of
from framefit.engine.rendering.mesh_files.contents import Material, Picture
from framefit.engine.rendering.mesh_files.obj_text import tidied
from framefit.engine.rendering.mesh_files.references import References

_MAPS = {"map_bump": "normal maps", "bump": "normal maps", "norm": "normal maps", "map_ke": "emission"}
# An option of a map, with its numbers or its one word.
_OPTION = re.compile(r"-(\w+) +((?:[-+.\deE]+ +)+|\S+ +)")


class Library:
    """The materials of an OBJ file's MTL files, by name."""

    def __init__(self, references: References, files: list[str], left_out: set[str]) -> None:
        self._references, self._left_out, self._has_files = references, left_out, bool(files)
        self._tables: dict[str, dict[str, str]] = {}
        self._is_linear = False
        for name in dict.fromkeys(files):
            data = references.file(name.strip())
            self._is_linear |= data.startswith(b"# Blender")  # Other programs write their colours in sRGB.
            table: dict[str, str] = {}
            for key, _, value in (line.partition(" ") for line in tidied(data).splitlines()):
                if key == "newmtl":
                    table = self._tables[value.strip()] = {}
                table[key.lower()] = value.strip()
        self.read, self._picture = cache(self._read), cache(self._open)

    def _read(self, name: str) -> tuple[Material, list[float], list[float]]:
        """Also the scale and the offset of its texture."""
        if name and name.strip() not in self._tables and self._has_files and name != "(null)":
            self._left_out.add(f"the material {name!r:.60} (it is in no MTL file)")
        table = self._tables.get(name.strip(), {})
        numbers = partial(_numbers, table)
        self._left_out |= {_MAPS.get(key, key) for key in table if key in _MAPS or key.startswith("map_")}
        self._left_out -= {"map_kd"} | ({"map_d"} if table.get("map_d") == table.get("map_kd") else set())
        if any(numbers("ke", 3, 0)):
            self._left_out.add("emission")
        picture, options, rest = None, {}, table.get("map_kd", "")
        while option := _OPTION.match(rest):
            options[option[1]], rest = option[2], rest[option.end() :]
        if rest:
            picture = self._picture(rest)
        color = np.clip(numbers("kd", 3, 1), 0, 1)
        if self._is_linear:  # In Blender a picture stands in place of the colour.
            color = np.ones(3) if picture else srgb_of(color)
        alpha = numbers("d", 1, 1)[0] if "d" in table else 1 - numbers("tr", 1, 0)[0]
        mode = "blend" if alpha < 1 or "map_d" in table else "mask"
        # The format does not say which sides show, and modelling programs show both.
        material = Material((*color.tolist(), min(max(alpha, 0), 1)), picture, mode, double_sided=True)
        return material, _numbers(options, "s", 2, 1), _numbers(options, "o", 2, 0)

    def _open(self, name: str) -> Picture:
        return Picture(self._references.image(self._references.file(name, is_picture=True), name), name)


def _numbers(table: dict[str, str], key: str, count: int, default: float) -> list[float]:
    """One number can stand for all."""
    numbers = ([float(word) for word in table.get(key, "").split()] or [default]) * count
    if not np.isfinite(numbers).all():
        raise ValueError("a material's numbers are not finite")
    return numbers[:count]
