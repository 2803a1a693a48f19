"""glTF and GLB. trimesh decodes the geometry. It drops or rounds much of the rest, so that is read from the JSON."""

import io
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyglm import glm

from framefit.engine.rendering.mesh_files.contents import MOST_NODES, Contents, Node, Part, check_triangles, part_of
from framefit.engine.rendering.mesh_files.gltf_document import Document, Table, read_document
from framefit.engine.rendering.mesh_files.gltf_materials import EXTENSIONS, Materials
from framefit.engine.rendering.mesh_files.references import References
from framefit.inference import InputError

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_KNOWN = {*EXTENSIONS, "KHR_mesh_quantization"}
_LEFT_OUT = {"skins": "skins", "animations": "animations", "cameras": "cameras"}


def read_gltf(references: References) -> Contents:
    document, contents = read_document(references), Contents()
    tree = document.tree
    if needed := set(tree.get("extensionsRequired", ())) - _KNOWN:
        raise InputError(f"It needs {', '.join(sorted(needed))}. Export it with no compression or such extension.")
    contents.left_out |= {name for key, name in _LEFT_OUT.items() if tree.get(key)}
    contents.left_out |= {f"{name:.80}" for name in set(tree.get("extensionsUsed", ())) - _KNOWN}

    nodes = _nodes_in_order(document)
    meshes = {node["mesh"]: document.item("meshes", node["mesh"]) for _, node in nodes if "mesh" in node}
    parts = _parts(document, meshes, Materials(document, references, contents.left_out))
    for parent, node in nodes:
        name = node.get("name") or meshes.get(node.get("mesh"), {}).get("name") or "object"
        contents.nodes.append(Node(str(name), parts.get(node.get("mesh"), []), parent, _matrix(node)))
    return contents


def _nodes_in_order(document: Document) -> list[tuple[int | None, Table]]:
    """Each node of the file's scene, after the place in this list of its parent."""
    tree = document.tree
    if tree.get("scenes"):
        roots = document.item("scenes", tree.get("scene", 0)).get("nodes", [])
    else:
        if not tree.get("nodes"):
            tree["nodes"] = [{"mesh": index} for index in range(len(tree.get("meshes", ())))]
        children = {child for node in tree["nodes"] for child in node.get("children", ())}
        roots = [index for index in range(len(tree["nodes"])) if index not in children]
    ordered: list[tuple[int | None, Table]] = []
    waiting: list[tuple[int | None, int]] = [(None, root) for root in reversed(roots)]
    seen = set()
    while waiting and len(ordered) <= MOST_NODES:
        parent, index = waiting.pop()
        if index in seen:
            raise ValueError(f"node {index} has two parents, or lies inside itself")
        seen.add(index)
        node = document.item("nodes", index)
        waiting += [(len(ordered), child) for child in reversed(node.get("children", ()))]
        ordered.append((parent, node))
    return ordered


def _matrix(node: Table) -> NDArray[np.float64]:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = node.get("rotation", (0, 0, 0, 1))
    matrix = np.array(glm.mat4_cast(glm.normalize(glm.dquat(w, x, y, z))).to_list()).T
    matrix[:3, :3] *= np.reshape(node.get("scale", (1, 1, 1)), 3)
    matrix[:3, 3] = np.reshape(node.get("translation", (0, 0, 0)), 3)
    return matrix


def _parts(document: Document, meshes: dict[int, Table], materials: Materials) -> dict[Any, list[Part]]:
    chosen, corners, vertices = [], 0, 0
    for index, mesh in meshes.items():
        for primitive in mesh["primitives"]:
            if primitive.get("targets"):
                materials.left_out.add("morph targets")
            if primitive.get("mode", _TRIANGLES) not in (_TRIANGLES, _STRIP, _FAN):
                materials.left_out.add("points and lines")
            elif "POSITION" in (attributes := primitive["attributes"]):
                count = document.item("accessors", primitive.get("indices", attributes["POSITION"]))["count"]
                corners += abs(count) * (1 if primitive.get("mode", _TRIANGLES) == _TRIANGLES else 3)
                vertices += abs(document.item("accessors", attributes["POSITION"])["count"])
                chosen += [(index, primitive)] * (count >= 3)
    check_triangles(corners // 3)
    if len(chosen) > MOST_NODES or vertices > 2**28:  # Primitives may share their vertices, and each decodes them.
        raise InputError(f"Its {len(chosen):,} primitives, with {vertices:,} vertices, are too many.")
    parts: dict[Any, list[Part]] = {}
    for index, primitive in chosen:
        parts.setdefault(index, []).append(_part(document, primitive, materials))
    return parts


def _part(document: Document, primitive: Table, materials: Materials) -> Part:
    material, uv_set, uv_matrix = materials.read(primitive.get("material"))
    names = ("POSITION", "COLOR_0", "NORMAL", f"TEXCOORD_{uv_set}")
    faces, found = _decoded(document, primitive, names)
    colors, normals, uvs = map(found.get, names[1:])
    if colors is not None:
        if material.alpha_mode != "opaque" and (colors[:, 3:] < 1).any():
            materials.left_out.add("the alpha of vertex colours")
        colors = materials.srgb(colors[:, :3])
    if uvs is not None:
        uvs = uvs @ uv_matrix[:2] + uv_matrix[2]
    return part_of(faces, material, found["POSITION"], colors, normals, uvs, materials.left_out)


def _decoded(
    document: Document, primitive: Table, names: tuple[str, ...]
) -> tuple[NDArray[np.integer], dict[str, NDArray[np.floating]]]:
    """The faces, and those of the attributes that it has. trimesh is given a file of only this primitive."""
    from trimesh.exchange.gltf import load_gltf

    used = {name: primitive["attributes"][name] for name in names if name in primitive["attributes"]}
    sources = [*used.values(), *([primitive["indices"]] if "indices" in primitive else [])]
    accessors = [document.item("accessors", index) for index in sources]
    if any("sparse" in each or "bufferView" not in each for each in accessors):
        raise InputError("Its geometry is in sparse accessors, which are not supported.")
    views = [document.item("bufferViews", each["bufferView"]) for each in accessors]
    # trimesh hands over an attribute as it is stored if its name starts with an underscore.
    alone: Table = {"attributes": {"POSITION": 0} | {f"_{name}": index for index, name in enumerate(used)}}
    alone["mode"] = _TRIANGLES if primitive.get("mode", _TRIANGLES) == _TRIANGLES else _STRIP
    if "indices" in primitive:
        alone["indices"] = len(used)
    tree = {
        "buffers": [{"uri": str(index)} for index in range(len(views))],
        "bufferViews": [view | {"buffer": index, "byteOffset": 0} for index, view in enumerate(views)],
        "accessors": [each | {"bufferView": index} for index, each in enumerate(accessors)],
        "meshes": [{"primitives": [alone]}],
    }
    data: Any = {str(index): document.view(each["bufferView"]) for index, each in enumerate(accessors)}
    (decoded,) = load_gltf(io.StringIO(json.dumps(tree)), data, skip_materials=True)["geometry"].values()
    found = {}
    for name, accessor in zip(used, accessors, strict=False):
        values = decoded["vertex_attributes"][f"_{name}"]
        is_fraction = values.dtype.kind in "iu" and (accessor.get("normalized") or name == "COLOR_0")
        found[name] = np.maximum(values / np.iinfo(values.dtype).max, -1) if is_fraction else values
    faces = np.asarray(decoded["faces"])
    return _fan(faces) if primitive.get("mode") == _FAN else faces, found


def _fan(strip: NDArray[np.integer]) -> NDArray[np.integer]:
    """From the same indices read as a strip, where every second triangle is reversed. trimesh knows no fans."""
    ordered = strip.copy()
    ordered[1::2] = strip[1::2, ::-1]
    ordered[:, 0] = strip[0, 0]
    return ordered
