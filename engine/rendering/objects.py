"""Making scene objects of a mesh file's hierarchy."""

import os
from collections.abc import Callable
from functools import cache, partial

import moderngl
import numpy as np
from numpy.typing import NDArray
from pyglm import glm

from framefit.engine.core.scene import SceneObject
from framefit.engine.rendering.mesh import mesh_of
from framefit.engine.rendering.mesh_files.contents import Node, Picture, is_mirror
from framefit.engine.rendering.mesh_files.reading import reading
from framefit.engine.rendering.mesh_files.references import blaming_picture
from framefit.engine.rendering.mesh_renderers import MeshRenderer
from framefit.engine.rendering.textures import new_texture, upload
from framefit.inference.embedding import Gpu


def read_object(gpu: Gpu, path: str | os.PathLike[str]) -> Callable[[SceneObject], None]:
    """Do all that can fail, and return the function that adds the file's objects under a parent."""
    # Nodes that share a mesh or a picture in the file share it here too.
    meshes, textures = cache(mesh_of), cache(partial(_texture, gpu))
    with reading(path, stacklevel=2) as contents:
        renderers = [
            [
                MeshRenderer(
                    # A mirror turns triangles inside out, so these are wound the other way.
                    mesh=meshes(part, is_mirror(matrix)),
                    texture=part.material.picture and textures(part.material.picture),
                    **{key: value for key, value in vars(part.material).items() if key != "picture"},
                )
                for part in node.parts
            ]
            for node, matrix in zip(contents.nodes, contents.world_matrices(), strict=True)
        ]
    return partial(_add_nodes, contents.nodes, renderers)


def _add_nodes(nodes: list[Node], renderers: list[list[MeshRenderer]], root: SceneObject) -> None:
    made: list[SceneObject] = []
    for node, shown in zip(nodes, renderers, strict=True):
        made.append(thing := _placed(node, root if node.parent is None else made[node.parent]))
        for renderer in shown:
            thing.add_component(renderer)


def _placed(node: Node, parent: SceneObject) -> SceneObject:
    thing = parent.scene.create_object(node.name, parent=parent, position=node.matrix[:3, 3].tolist())
    linear = node.matrix[:3, :3]
    scale = np.linalg.norm(linear, axis=0)
    axes = linear / np.where(scale > 0, scale, 1)
    if np.allclose(axes.T @ axes, np.diag(scale > 0), atol=1e-4):
        left, _, right = np.linalg.svd(axes)  # This completes the axes where a scale is zero.
        _turn_and_scale(thing, left @ right, scale)
        return thing
    # One transform cannot shear, but a scaled parent and a turned child can.
    left, scale, right = np.linalg.svd(linear)
    _turn_and_scale(thing, left, scale)
    inner = parent.scene.create_object(node.name, parent=thing)
    _turn_and_scale(inner, right, np.ones(3))
    return inner


def _turn_and_scale(thing: SceneObject, axes: NDArray[np.floating], scale: NDArray[np.floating]) -> None:
    signs = np.ones(3)
    if np.linalg.det(axes) < 0:
        signs[axes.diagonal().argmin()] = -1
    thing.transform.rotation = glm.quat_cast(glm.mat3(*(axes * signs).T.ravel().tolist()))
    thing.transform.scale = (scale * signs).tolist()


def _texture(gpu: Gpu, picture: Picture) -> moderngl.Texture:
    with blaming_picture(picture.name):
        image = picture.image
        if image.mode.startswith("I"):  # Pillow's own conversion would clip deep greys at 255.
            image = image.point(lambda value: value / 257)
        image = image.convert("RGBA")
        image.thumbnail((gpu.context.info["GL_MAX_TEXTURE_SIZE"],) * 2)
    texture = new_texture(gpu, image.size, "A mesh's picture")
    upload(texture, np.asarray(image))
    texture.repeat_x, texture.repeat_y = picture.repeats
    texture.build_mipmaps()
    # Blending two mipmaps doubles a software renderer's work.
    shrinking = moderngl.LINEAR_MIPMAP_NEAREST if gpu.record.is_software else moderngl.LINEAR_MIPMAP_LINEAR
    texture.filter = (shrinking, moderngl.LINEAR) if picture.is_smooth else (moderngl.NEAREST,) * 2
    return texture
