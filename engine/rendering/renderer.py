"""Drawing a scene's meshes for one camera."""

import weakref
from typing import Any

import moderngl
import numpy as np
from pyglm import glm

from framefit import shaders
from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.components import Camera, Light, MeshRenderer
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.scene import Scene
from framefit.inference.errors import InputError
from framefit.inference.gpu.context import Gpu

MAX_LIGHTS = 4


class Renderer:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._program: Any = gpu.context.program(
            shaders.render("render/mesh.vert", lights=MAX_LIGHTS), shaders.render("render/mesh.frag")
        )
        self._arrays: weakref.WeakKeyDictionary[Mesh, moderngl.VertexArray] = weakref.WeakKeyDictionary()

    def draw(self, scene: Scene, camera: Camera, framebuffer: moderngl.Framebuffer) -> None:
        context, program = self._gpu.context, self._program
        framebuffer.use()
        framebuffer.clear(*rgba(camera.background))  # type: ignore[arg-type]
        width, height = framebuffer.viewport[2:]
        projection = glm.perspective(glm.radians(camera.field_of_view), width / height, camera.near, camera.far)
        program["view_projection"].write(projection @ glm.inverse(camera.transform.matrix))
        program["eye"].write(camera.transform.world_position)
        has_light = self._set_lights([light for light in scene.find_components(Light) if light.enabled])
        context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        for shown in scene.find_components(MeshRenderer):
            if shown.enabled and shown.mesh is not None:
                program["model"].write(shown.transform.matrix)
                program["tint"].value = rgba(shown.color)[:3]
                program["gloss"].value = shown.gloss
                program["lit"].value = shown.lit and has_light
                self._vertex_array(shown.mesh).render()
        context.enable_only(moderngl.NOTHING)

    def _set_lights(self, lights: list[Light]) -> bool:
        if len(lights) > MAX_LIGHTS:
            raise InputError(f"A scene can have {MAX_LIGHTS} enabled lights, and this one has {len(lights)}.")
        directions, colors, ambients = np.zeros((3, MAX_LIGHTS, 3), np.float32)
        for index, light in enumerate(lights):
            directions[index] = tuple(-light.transform.forward)
            colors[index], ambients[index] = rgba(light.color)[:3], rgba(light.ambient)[:3]
        self._program["to_light"].write(directions)
        self._program["light_color"].write(colors)
        self._program["ambient"].write(ambients.sum(axis=0))
        return bool(lights)

    def _vertex_array(self, mesh: Mesh) -> moderngl.VertexArray:
        if mesh not in self._arrays:
            buffer = self._gpu.context.buffer(mesh._vertices())
            array = self._gpu.context.vertex_array(self._program, buffer, "position", "normal", "color")
            self._gpu.own(mesh, array.release)
            self._gpu.own(mesh, buffer.release)
            self._arrays[mesh] = array
        return self._arrays[mesh]
