"""OBJ files, which trimesh parses once they have been tidied."""

import io
import re
from typing import Any

import numpy as np

from framefit.engine.rendering.mesh_files.contents import MOST_NODES, Contents, Node, check_triangles, part_of
from framefit.engine.rendering.mesh_files.obj_materials import Library
from framefit.engine.rendering.mesh_files.obj_text import tidied
from framefit.engine.rendering.mesh_files.polygons import MOST_CORNERS, are_fans, ears_of
from framefit.engine.rendering.mesh_files.references import References
from framefit.inference import InputError

_MOST_BYTES = 2**28  # Parsing takes over ten times as much memory.
_POLYGON = re.compile(r"\nf +(\S+ +\S+ +\S+ +\S.*)")  # It has four corners or more.


def read_obj(references: References) -> Contents:
    from trimesh.exchange.obj import load_obj
    from trimesh.geometry import triangulate_quads

    if len(references.data) > _MOST_BYTES:
        raise InputError("An OBJ file has at most 256 MiB. Export it as GLB.")
    contents, text = Contents(), tidied(references.data)
    if re.search(r"\n[lp] ", text):
        contents.left_out.add("points and lines")
    if "\nf " not in text:
        return contents
    if re.search(r"\nv(?: +\S+){6}", text):  # trimesh drops all colours unless every vertex has one.
        text = re.sub(r"(\nv(?: +\S+){3})(?: +\S+)?(?=\n)", r"\1 1 1 1", text)
    library = Library(references, re.findall(r"\nmtllib (.+)", text), contents.left_out)

    # trimesh joins a part's names, so it is given numbers for them, which can be told apart afterwards.
    names: dict[str, dict[str, int]] = {"o": {"object": 0}, "usemtl": {"": 0}}
    text = re.sub(
        r"\n(o|usemtl) (.+)",
        lambda line: f"\n{line[1]} {names[line[1]].setdefault(line[2], len(names[line[1]]))}",
        _with_concave_faces_cut(_with_absolute_indices(text), contents.left_out),
    )
    objects, materials = map(list, names.values())
    if max(len(objects), len(materials)) > MOST_NODES:
        raise InputError(f"It has over {MOST_NODES:,} objects or materials, which is the limit.")
    numbered: Any = {"all": "".join(f"newmtl {index}\n" for index in range(len(materials) + 1))}
    source: Any = io.StringIO(f"mtllib all\no 0\nusemtl 0{text}")
    geometry = load_obj(source, numbered, split_objects=True)["geometry"]

    nodes: dict[int, Node] = {}
    count = 0
    for key, found in reversed(geometry.items()):
        index, used = map(int, key.split("_"))
        faces = triangulate_quads(found["faces"])
        check_triangles(count := count + len(faces))
        if not len(faces):
            raise ValueError("a face has fewer than three corners")
        (material, scale, offset), uvs = library.read(materials[used]), found["visual"].uv
        colors = found.get("vertex_colors")
        if colors is not None and colors.max() > 1.001:  # Some scanners count them to 255.
            colors = colors / 255
        uvs = None if uvs is None else uvs * scale + offset
        part = part_of(faces, material, found["vertices"], colors, found.get("vertex_normals"), uvs, contents.left_out)
        nodes.setdefault(index, Node(objects[index], [])).parts.append(part)
    contents.nodes = list(nodes.values())
    return contents


def _with_absolute_indices(text: str) -> str:
    """A negative index counts back from its own line, where trimesh would count from the end of the file."""
    if not re.search(r"\nf [^\n-]*-", text):
        return text
    counts, lines = {"v": 0, "vt": 0, "vn": 0}, text.split("\n")
    for number, line in enumerate(lines):
        key, _, corners = line.partition(" ")
        if key in counts:
            counts[key] += 1
        elif key == "f":
            lines[number] = "f " + " ".join(
                "/".join(
                    str(count + 1 + int(index)) if index.startswith("-") else index
                    for index, count in zip(corner.split("/"), counts.values(), strict=False)
                )
                for corner in corners.split()
            )
    return "\n".join(lines)


def _with_concave_faces_cut(text: str, left_out: set[str]) -> str:
    """trimesh makes a fan of every face, which would cover a hollow."""
    by_length: dict[int, list[str]] = {}
    for face in _POLYGON.findall(text):
        by_length.setdefault(len(face.split()), []).append(face)
    if not by_length or not (vertices := re.findall(r"\nv +(\S+ +\S+ +\S+)", text)):
        return text
    places, cut = np.loadtxt(vertices, ndmin=2), {}
    for length, faces in by_length.items():
        indices = np.loadtxt(re.sub(r"/\S*", "", "\n".join(faces)).split("\n"), np.int64, ndmin=2)
        polygons = places.take(indices - 1, 0, mode="clip")  # An index that is wrong is refused later.
        for index in np.flatnonzero(~are_fans(polygons)):
            if length > MOST_CORNERS:
                left_out.add(f"the hollows of faces with over {MOST_CORNERS:,} corners")
            else:
                corners = faces[index].split()
                cut[faces[index]] = "".join(
                    f"\nf {corners[a]} {corners[b]} {corners[c]}" for a, b, c in ears_of(polygons[index])
                )
    return _POLYGON.sub(lambda line: cut.get(line[1], line[0]), text) if cut else text
