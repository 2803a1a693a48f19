"""The JSON and the buffers of a glTF or GLB file."""

import json
import struct
from dataclasses import dataclass
from typing import Any

from framefit.engine.rendering.mesh_files.references import References
from framefit.inference import InputError

Table = dict[str, Any]


@dataclass
class Document:
    tree: Table
    buffers: list[bytes]

    def item(self, kind: str, index: object) -> Table:
        if not (isinstance(index, int) and 0 <= index < len(items := self.tree.get(kind, ()))):
            raise ValueError(f"its {kind} have no number {index!r:.20}")
        return items[index]  # type: ignore[no-any-return]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        self.item("buffers", view["buffer"])
        start, length = view.get("byteOffset", 0), view["byteLength"]
        if start < 0 or len(data := memoryview(self.buffers[view["buffer"]])[start : start + length]) != length:
            raise ValueError(f"buffer view {index} goes beyond its buffer")
        return data


def read_document(references: References) -> Document:
    text, binary = references.data, b""
    if text.startswith(b"glTF"):
        version, length, size = struct.unpack_from("<3I", text, 4)
        _check_version(version)
        if length > len(text):
            raise ValueError(f"it has {len(text):,} of its {length:,} bytes")
        text, binary = text[20 : 20 + size], text[28 + size :]
    tree = json.loads(text)
    _check_version(tree["asset"]["version"])
    buffers = [references.uri(each["uri"]) if "uri" in each else binary for each in tree.get("buffers", ())]
    for given, found in zip(tree.get("buffers", ()), buffers, strict=True):
        if len(found) < given["byteLength"] and not tree.get("extensionsRequired"):
            raise ValueError(f"{given.get('uri', 'a buffer'):.80} has {len(found):,} of {given['byteLength']:,} bytes")
    return Document(tree, buffers)


def _check_version(version: object) -> None:
    if str(version).partition(".")[0] != "2":
        raise InputError(f"It is glTF {version}, and only version 2 is read.")
