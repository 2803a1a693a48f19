"""The materials of a glTF file."""

import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from framefit.engine.rendering.color import srgb_of
from framefit.engine.rendering.mesh_files.contents import Material, Picture
from framefit.engine.rendering.mesh_files.gltf_document import Document
from framefit.engine.rendering.mesh_files.references import References

EXTENSIONS = ("EXT_texture_webp", "KHR_materials_unlit", "KHR_texture_transform")
_LEFT_OUT = {
    "normalTexture": "normal maps",
    "occlusionTexture": "occlusion maps",
    "metallicRoughnessTexture": "metal and roughness maps",
    "emissiveTexture": "emission",
}
_ALPHA_MODES = {"OPAQUE": "opaque", "MASK": "mask", "BLEND": "blend"}
_NEAREST, _CLAMP, _MIRROR = 9728, 33071, 33648


class Materials:
    def __init__(self, document: Document, references: References, left_out: set[str]) -> None:
        self._document, self._references, self.left_out = document, references, left_out
        # glTF's colours are linear, but trimesh writes the sRGB numbers that it is given.
        self._is_linear = "trimesh" not in str(document.tree["asset"].get("generator"))
        self.read, self._image = cache(self._read), cache(self._open)

    def srgb(self, colors: ArrayLike) -> NDArray[np.floating]:
        return srgb_of(colors) if self._is_linear else np.clip(colors, 0.0, 1.0)

    def _read(self, index: int | None) -> tuple[Material, int, NDArray[np.float64]]:
        """Also which texture coordinates it uses, and the matrix from rows of (u, v, 1) to a `Mesh`'s uvs."""
        given = {} if index is None else self._document.item("materials", index)
        given = given | given.get("pbrMetallicRoughness", {})
        self.left_out |= {name for key, name in _LEFT_OUT.items() if key in given}
        if any(given.get("emissiveFactor", ())):
            self.left_out.add("emission")
        *color, alpha = np.clip(_finite(given.get("baseColorFactor", (1, 1, 1, 1)), 4), 0, 1).tolist()
        cutoff, roughness = _finite((given.get("alphaCutoff", 0.5), given.get("roughnessFactor", 1)), 2).tolist()
        texture = given.get("baseColorTexture")
        material = Material(
            color=(*self.srgb(color).tolist(), alpha),
            picture=None if texture is None else self._picture(texture["index"]),
            alpha_mode=_ALPHA_MODES[given.get("alphaMode", "OPAQUE")],
            alpha_cutoff=cutoff / max(alpha, 1e-6),  # A renderer compares only the texture's alpha with it.
            double_sided=bool(given.get("doubleSided")),
            lit="KHR_materials_unlit" not in given.get("extensions", {}),
            gloss=0.5 * (1 - min(max(roughness, 0), 1)) ** 2,
        )
        if material.alpha_mode == "mask" and texture is None and alpha < cutoff:  # All of it is cut out.
            material.alpha_mode, material.color = "blend", (0, 0, 0, 0)
        placing = (texture or {}) | (texture or {}).get("extensions", {}).get("KHR_texture_transform", {})
        (across, down), angle = placing.get("scale", (1, 1)), placing.get("rotation", 0)
        cos, sin = math.cos(angle), math.sin(angle)
        matrix = np.array([(across * cos, -across * sin), (down * sin, down * cos), placing.get("offset", (0, 0))])
        # glTF counts v from the top.
        return material, placing.get("texCoord", 0), matrix * (1, -1) + [(0, 0), (0, 0), (0, 1)]

    def _picture(self, index: int) -> Picture:
        texture = self._document.item("textures", index)
        source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
        sampler = self._document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
        across, down = sampler.get("wrapS"), sampler.get("wrapT")
        if _MIRROR in (across, down):
            self.left_out.add("the mirroring of repeated textures")
        return Picture(*self._image(source), (across != _CLAMP, down != _CLAMP), sampler.get("magFilter") != _NEAREST)

    def _open(self, index: int) -> tuple[Image.Image, str]:
        image = self._document.item("images", index)
        name = f"{index} ({image.get('name') or image.get('uri', 'unnamed'):.60})"
        if "uri" in image:
            return self._references.image(self._references.uri(image["uri"], is_picture=True), name), name
        return self._references.image(bytes(self._document.view(image["bufferView"])), name), name


def _finite(numbers: ArrayLike, count: int) -> NDArray[np.float64]:
    if not np.isfinite(values := np.array(numbers, np.float64).reshape(count)).all():
        raise ValueError("a material's numbers are not finite")
    return values
