"""Drawing a scene's meshes for one camera."""

import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import moderngl
from pyglm import glm

from framefit import shaders
from framefit.engine.core.checks import checked_number, truth_of
from framefit.engine.core.lifecycle import Lifecycle, state_of
from framefit.engine.rendering.background import draw_background
from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.components import Camera, Light, camera_area, seen_by
from framefit.engine.rendering.draw import OVER, Draw
from framefit.engine.rendering.instances import COLUMNS, copy_rows, forget_rows, heading_axis, instances_of
from framefit.engine.rendering.mesh import Mesh, bounds_of, vertices_of
from framefit.engine.rendering.mesh_renderers import AlphaMode, InstanceRenderer, MeshRenderer
from framefit.engine.rendering.textures import current_texture
from framefit.engine.rendering.witness import DrawnMesh, Witness, shows_only_meshes
from framefit.inference import InputError, StateError
from framefit.inference.embedding import Gpu, check_choice

MAX_LIGHTS = 4
VERTEX = (("position", 3), ("normal", 3), ("color", 3), ("uv", 2))  # These are its fields, with their floats.
_ALPHA_MODES = get_args(AlphaMode)


class _Binding(NamedTuple):
    """A vertex array, and the program and buffers that it joins."""

    parts: tuple[object, ...]
    array: moderngl.VertexArray
    free: Callable[[], object]


class _Variant(NamedTuple):
    """What a program is compiled for."""

    textured: bool
    columns: tuple[str, ...]
    lights: int
    glossy: bool
    alpha_mode: str
    double_sided: bool


class Renderer:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._programs: dict[tuple[Any, ...], Any] = {}
        self._buffers: weakref.WeakKeyDictionary[Mesh, moderngl.Buffer] = weakref.WeakKeyDictionary()
        self._bindings: weakref.WeakKeyDictionary[MeshRenderer, _Binding] = weakref.WeakKeyDictionary()
        self._view: dict[str, Any] = {}  # The uniforms of the camera that is drawing.
        self._told: set[moderngl.Program] = set()  # The programs that have been given them.
        self._lights = 0
        self._view_projection = glm.mat4()
        self.witnesses: weakref.WeakValueDictionary[moderngl.Texture, Witness] = weakref.WeakValueDictionary()
        self._drawn: list[DrawnMesh] | None = None  # It is kept only for a witness.

    def draw(self, lifecycle: Lifecycle, camera: Camera, screen: moderngl.Framebuffer) -> None:
        left, top, width, height = camera_area(camera)
        framebuffer = camera.target.framebuffer if camera.target else screen
        context, whole = self._gpu.context, framebuffer.viewport
        if camera.target and framebuffer.ctx is not context:
            raise StateError("This camera's target belongs to another window. Make it after the App.")
        self._view_projection, self._view = camera.view_projection, {"eye": camera.transform.world_position}
        self._add_lights([light for light in lifecycle.of_kind(Light) if light.is_active])
        self._told.clear()
        seen = seen_by(camera, lifecycle)
        witness = camera.target and self.witnesses.get(camera.target.texture)
        self._drawn = [] if witness and shows_only_meshes(camera) else None
        framebuffer.viewport = framebuffer.scissor = (left, whole[3] - top - height, width, height)
        try:
            framebuffer.use()
            draw_background(camera, framebuffer, self._gpu.service(Draw))
            context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
            if occluders := [shown for shown in seen if shown.occluder is not False and _is_occluder(shown)]:
                seen = [shown for shown in seen if not _is_occluder(shown)]
                self._occlude(occluders, framebuffer)
            blended = [shown for shown in seen if isinstance(shown.alpha_mode, str) and shown.alpha_mode == "blend"]
            last = set(blended)
            self._draw_each([shown for shown in seen if shown not in last], framebuffer)
            if blended:
                self._blend(blended, camera, framebuffer)
            if witness:
                witness.witness(camera, self._drawn)
        finally:
            self._drawn = None
            context.enable_only(moderngl.NOTHING)
            framebuffer.viewport = framebuffer.scissor = whole

    def _draw_each(self, meshes: list[MeshRenderer], framebuffer: moderngl.Framebuffer) -> None:
        for shown in meshes:
            try:
                self._draw_mesh(shown, shown.mesh, framebuffer)  # type: ignore[arg-type]
            except Exception as error:
                state_of(shown).fail(error)

    def _occlude(self, meshes: list[MeshRenderer], framebuffer: moderngl.Framebuffer) -> None:
        framebuffer.color_mask = (False,) * 4
        framebuffer.use()  # Setting the mask does not reach GL.
        try:
            self._draw_each(meshes, framebuffer)
        finally:
            framebuffer.color_mask = (True,) * 4
            framebuffer.use()

    def _blend(self, meshes: list[MeshRenderer], camera: Camera, framebuffer: moderngl.Framebuffer) -> None:
        """From the farthest to the nearest. They leave the depth alone, so that none hides another."""
        forward, context = camera.transform.forward, self._gpu.context

        def depth(shown: MeshRenderer) -> float:
            middle = glm.mix(*bounds_of(shown.mesh), 0.5) if isinstance(shown.mesh, Mesh) else glm.vec3()
            return float(glm.dot(forward, shown.transform.matrix * middle))

        context.enable(moderngl.BLEND)
        context.blend_func = OVER
        framebuffer.depth_mask = False
        framebuffer.use()  # Setting the mask does not reach GL.
        try:
            self._draw_each(sorted(meshes, key=depth, reverse=True), framebuffer)
        finally:
            framebuffer.depth_mask = True
            framebuffer.use()

    def _draw_mesh(self, shown: MeshRenderer, mesh: Mesh, framebuffer: moderngl.Framebuffer) -> None:
        columns: tuple[str, ...] = ()
        rows, count = None, 1
        if isinstance(shown, InstanceRenderer):
            if shown.tensor is None or getattr(shown.tensor, "size", None) == 0:
                return forget_rows(shown)
            rows, count, columns = instances_of(shown.tensor, shown.columns)
            if truth_of("A MeshRenderer's pickable", shown.pickable):
                copy_rows(shown, shown.tensor, columns)
            else:
                forget_rows(shown)
        texture = current_texture(shown.texture)
        if texture is not None:
            if texture in (framebuffer.color_attachments or ()):
                return  # GL cannot read a texture while drawing into it.
            texture.use(0)
        gloss = shown.gloss if type(shown.gloss) is float else checked_number("A MeshRenderer's gloss", shown.gloss)
        lights = self._lights if shown.lit is True or truth_of("A MeshRenderer's lit", shown.lit) else 0
        if not isinstance(mode := shown.alpha_mode, str) or mode not in _ALPHA_MODES:
            check_choice("alpha_mode", str(mode), *_ALPHA_MODES)
        if shown.occluder is not False:
            truth_of("A MeshRenderer's occluder", shown.occluder)
        both_sides = truth_of("A MeshRenderer's double_sided", shown.double_sided)
        is_glossy, matrix = bool(lights and gloss), shown.transform.matrix
        program = self._program((texture is not None, columns, lights, is_glossy, mode, both_sides))
        program["to_clip"].write(to_clip := self._view_projection @ matrix)
        program["tint"].value = (color := rgba(shown.color))[:3]
        if mode == "blend":
            program["opacity"].value = min(max(color[3], 0), 1)
        elif mode == "mask" and texture is not None:
            program["cutoff"].value = checked_number("A MeshRenderer's alpha_cutoff", shown.alpha_cutoff)
        if lights:
            program["turn_normal"].write(_normal_matrix(matrix))
        if is_glossy:
            program["model"].write(matrix)
            program["gloss"].value = gloss

        parts = (program, self._buffer(mesh), rows)
        binding = self._bindings.get(shown)
        if binding is None or any(map(operator.is_not, binding.parts, parts)):
            if binding is not None:
                binding.free()
            array = self._vertex_array(*parts, columns)
            binding = self._bindings[shown] = _Binding(parts, array, self._gpu.own(shown, array.release))
        if self._drawn is not None and (mode != "blend" or color[3] >= 0.5):
            cutoff = 0.5 / color[3] if mode == "blend" else shown.alpha_cutoff
            holes = None if mode == "opaque" else texture
            self._drawn.append(
                DrawnMesh(shown, mesh, parts[1], to_clip, both_sides, holes, cutoff, rows, count, columns)
            )
        context, corners = self._gpu.context, 3 * len(mesh.triangles)
        if both_sides and mode != "blend":
            context.disable(moderngl.CULL_FACE)
            binding.array.render(vertices=corners, instances=count)
            context.enable(moderngl.CULL_FACE)
            return
        if both_sides:  # The backs come first, so that the fronts blend over them.
            context.cull_face = "front"
            binding.array.render(vertices=corners, instances=count)
            context.cull_face = "back"
        binding.array.render(vertices=corners, instances=count)

    def _add_lights(self, lights: list[Light]) -> None:
        if len(lights) > MAX_LIGHTS:
            raise InputError(f"A scene can have {MAX_LIGHTS} enabled lights, and this one has {len(lights)}.")
        # Lights go in pairs, so that turning one on seldom needs another program.
        self._lights = len(lights) + len(lights) % 2
        spare = [glm.vec3()] * (len(lights) % 2)
        if lights:
            self._view |= {
                "to_light": glm.array([-light.transform.forward for light in lights] + spare),
                "light_color": glm.array([glm.vec3(*rgba(light.color)[:3]) for light in lights] + spare),
                "ambient": sum((glm.vec3(*rgba(light.ambient)[:3]) for light in lights), glm.vec3()),
            }

    def _program(self, variant: tuple[Any, ...]) -> Any:
        """It takes a `_Variant` as a plain tuple, which is quicker to make for every mesh."""
        program: Any = self._programs.get(variant)
        if program is None:
            named = _Variant(*variant)
            settings = {**named._asdict(), "defaults": COLUMNS, "axis": heading_axis(named.columns)}
            program = self._programs[variant] = self._gpu.context.program(
                shaders.render("render/mesh.vert", **settings), shaders.render("render/mesh.frag", **settings)
            )
        if program not in self._told:
            self._told.add(program)
            for name, value in self._view.items():
                if (uniform := program.get(name, None)) is not None:
                    uniform.write(value)
        return program

    def _buffer(self, mesh: Mesh) -> moderngl.Buffer:
        if not isinstance(mesh, Mesh):
            raise InputError(f"mesh takes a Mesh, such as Mesh.cube(), not {mesh!r}.")
        if mesh not in self._buffers:
            self._buffers[mesh] = buffer = self._gpu.context.buffer(vertices_of(mesh))
            self._gpu.own(mesh, buffer.release)
        return self._buffers[mesh]

    def _vertex_array(
        self, program: Any, vertices: moderngl.Buffer, rows: moderngl.Buffer | None, columns: tuple[str, ...]
    ) -> moderngl.VertexArray:
        content = [(vertices, " ".join(f"{count}f" for _, count in VERTEX), *(name for name, _ in VERTEX))]
        if rows is not None:
            content.append((rows, " ".join(["f"] * len(columns)) + "/i", *columns))
        # What the shader has no attribute for is stepped over.
        return self._gpu.context.vertex_array(program, content, skip_errors=True)


def _normal_matrix(matrix: glm.mat4) -> glm.mat3:
    """A multiple of the inverse transpose, which still exists when a scale of zero has flattened the object."""
    inverse: glm.mat3 = glm.inverseTranspose(linear := glm.mat3(matrix))
    if glm.length(inverse[0]) * glm.length(linear[0]) < 1e4:  # This is false for what is flat, or nearly so.
        return inverse
    x, y, z = linear
    cofactors: Any = glm.cross(y, z), glm.cross(z, x), glm.cross(x, y)
    size = max(map(glm.length, cofactors)) or 1.0
    # Rounding may leave a flattened object's determinant just under zero.
    is_mirror = glm.dot(x, cofactors[0]) < -1e-5 * glm.length(x) * glm.length(y) * glm.length(z)
    normals: glm.mat3 = glm.mat3(*(each / (-size if is_mirror else size) for each in cofactors))
    return normals


def _is_occluder(shown: MeshRenderer) -> bool:
    try:
        return bool(shown.occluder)
    except ValueError:  # It is an array, which drawing the mesh refuses.
        return True
