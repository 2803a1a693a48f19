"""What the soak puts an app through. Each round does every chore at once, and leaves the scene as it found it."""

import itertools
import logging
import random
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from churn_motion import MOTION_COUNTS, MotionChurn
from framefit import engine
from framefit.engine import App, Budget, Component, FrameTiming, InputPlaceholder, Mesh, MLComponent, OutputPlaceholder
from framefit.engine.scripting.scripts import load_module
from framefit.inference import CommandBuffer, FunctionalGraph, Tensor, Worker, load_model, texture_to_tensor
from networks import johnson

_SIZE = (96, 64)
_BACKENDS = ("gpu", "cpu")
_BUDGETS = (Budget(ms=1), Budget(layers=3), Budget.auto(max_ms=2))
_LARGEST_CROWD = (200, 50)  # That is enough sizes for most runs to have one that is new.
_LONGEST_ROUND = 20_000  # Frames. A chore that waits for longer never will finish.
_SCRIPT = """
from framefit.engine import Component

class Edited(Component):
    def update(self):
        self.version = {version}
        assert {works}
"""
_SHADER = "void main() {{ color = texture(source, uv); color.r += {version}e-9; }} // version{version}\n"
_SCENE = """
version = 1
[objects.level]
Camera = { target = "16x16" }
MeshRenderer = { mesh = "sphere" }
ScreenImage = { texture = "level.Camera", rect = [0, 0, 0.2, 0.2] }
"""

COUNTS_OF_EVERY_ROUND = (
    *(f"{backend} {what}" for backend in _BACKENDS for what in ("runs finished", "runs at a new size")),
    "resizes",
    *MOTION_COUNTS,
)


class Churn:
    """`done` counts what has been seen to happen."""

    def __init__(self, app: App, folder: Path) -> None:
        self.done: Counter[str] = Counter()
        self._app, self._folder, self._random = app, folder, random.Random(0)
        self._versions = itertools.count(1)
        self._model = load_model(johnson(channels=4, blocks=1))
        logging.getLogger("framefit").addFilter(lambda record: "on purpose" not in record.getMessage())
        pictures = [Image.new("RGB", (24, 16), color) for color in ("red", "lime", "blue")]
        pictures[0].save(folder / "picture.png")
        pictures[0].save(folder / "video.gif", save_all=True, append_images=pictures[1:], duration=50)
        (folder / "edited.py").write_text(_SCRIPT.format(version=0, works=True))
        (folder / "effect.glsl").write_text(_SHADER.format(version=0))
        (folder / "level.toml").write_text(_SCENE)

        # These last for the whole run, so whatever gathers in them shows.
        app.size, app.on_error = _SIZE, "show"
        app.scene.create_object(position=(0, 0, 3)).add_component(engine.Camera())
        self._view = self._add(engine.Camera(target=engine.RenderTarget((32, 32)), background="teal")).texture
        self._add(engine.Light())
        self._director = self._add(Component())
        self._shape = self._add(engine.MeshRenderer(mesh=Mesh.cube()))
        self._edited = self._add(load_module(app, folder / "edited.py").Edited())
        self._effect = self._add(engine.PostEffect(shader=folder / "effect.glsl"))
        self._steady = [self._ml(backend) for backend in _BACKENDS]
        self._rebuilt = [self._ml(backend, auto_build=False) for backend in _BACKENDS]
        self._resizable = [self._crowd(backend) for backend in _BACKENDS]
        self._motion: MotionChurn | None = None

    def play_round(self, least_frames: int) -> None:
        """The frames that the chores leave are plain ones."""
        app = self._app
        self._motion = self._motion or self._add(MotionChurn(self._folder, self.done))
        chores = [self._window(), self._objects(), self._sources(), self._scripts(), self._shaders()]
        chores += [*map(self._runs, self._steady), *map(self._builds, self._rebuilt)]
        chores += [*map(self._sizes, self._resizable), *self._motion.chores()]
        chores += [chore(backend) for backend in _BACKENDS for chore in (self._passing_models, self._workers)]
        tasks, first = [self._director.start_coroutine(chore) for chore in chores], app.time.frame
        while not all(task.done() for task in tasks):
            app.run(1)
            for script, error in app.scene.errors.items():
                if script is not self._edited:
                    raise error
            assert app.time.frame < first + _LONGEST_ROUND, "A chore is stuck."
        with App("headless", (16, 16)) as other:
            engine.load_scene(other, self._folder / "level.toml")
            other.capture_frame()
            self.done["other apps opened and closed"] += 1
        app.run(max(0, first + least_frames - app.time.frame))
        app.capture_frame()

    def rest(self) -> None:
        """Destroy what moves, until the next round. How many textures it holds depends on the moment."""
        self._motion.scene_object.destroy()
        self._motion = None
        self._app.run(3)

    def _add(self, component):
        return self._app.scene.create_object().add_component(component)

    def _pause(self, most: int = 12):
        return self._director.wait_frames(self._random.randint(1, most))

    def _ml(self, backend: str, mode: str = "texture", **settings) -> MLComponent:
        image = InputPlaceholder("x", (16, 16, 3), capture=True, transformer=engine.Transformer(flip_x=True))
        image.texture = self._view
        placeholders, budget = [image, OutputPlaceholder("y", mode=mode)], self._random.choice(_BUDGETS)
        ml = MLComponent(self._model, placeholders=placeholders, backend=backend, budget=budget, **settings)
        ml.on_running_finished = lambda: self.done.update([f"{backend} runs finished"])
        ml.on_loading_finished = lambda: self.done.update([f"{backend} builds finished"])
        return self._add(ml)

    def _crowd(self, backend: str) -> MLComponent:
        graph = FunctionalGraph()
        model = graph.compile((graph.add_input("places", ("crowd", "steps", 2)) * 0.5).sum(1))
        places = InputPlaceholder(tensor_shape=(*_LARGEST_CROWD, 2), resizable=True)
        return self._add(MLComponent(model, placeholders=[places], backend=backend, budget=Budget(ms=1)))

    def _sizes(self, ml: MLComponent):
        yield ml.when_loaded()
        places = ml.get_input()
        for _ in range(20):
            before, (crowd, steps) = places.current_shape, (self._random.randint(1, most) for most in _LARGEST_CROWD)
            places.resize((crowd, steps, 2))
            places.data[...] = 2
            ml.run_immediate(False)
            yield ml.when_finished()
            assert np.array_equal(ml.get_output().data, np.full((crowd, 2), steps))
            self.done[f"{ml.backend} runs at a new size"] += places.current_shape != before

    def _runs(self, ml: MLComponent):
        yield ml.when_loaded()
        for end in ml.cancel, ml.stop, ml.cancel:
            ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.NONE)
            yield ml.when_finished()
            yield self._pause(3)
            self.done[f"{ml.backend} runs cancelled"] += end == ml.cancel and ml.state is engine.ModelState.RUNNING
            end()
            ml.wait_on_running()

    def _builds(self, ml: MLComponent):
        ml.build()
        yield self._pause()
        self.done["builds broken off"] += ml.state is engine.ModelState.LOADING
        ml.build()
        yield ml.when_loaded()
        ml.run_immediate(False)
        yield ml.when_finished()

    def _passing_models(self, backend: str):
        for mode in "data", "tensor":
            ml = self._ml(backend, mode, auto_run=True)
            yield ml.when_loaded()
            yield ml.when_finished()
            yield self._pause(3)
            ml.scene_object.destroy()
            self.done["models destroyed"] += 1

    def _workers(self, backend: str):
        image, target = Tensor.zeros((1, 3, 16, 16), backend=backend), engine.RenderTarget((16, 16))
        worker, commands = Worker(self._model, backend), CommandBuffer()
        texture_to_tensor(self._view, image)
        worker.start_manual_schedule(image).advance(layers=2)
        run = worker.start_manual_schedule(image)
        while not run.advance(layers=4):
            yield
        worker.copy_output().readback_async()  # Nobody reads this one.
        yield worker.peek_output().readback_async()
        commands.texture_to_tensor(self._view, image)
        commands.tensor_to_texture(commands.schedule_worker(worker, image).peek_output(), target.texture)
        for _ in range(3):
            commands.execute()
            self.done["command buffers replayed"] += 1
            yield
        is_tidy = self._random.random() < 0.5
        for each in (commands, worker, image, target) if is_tidy else ():
            each.dispose()
        self.done["workers disposed" if is_tidy else "workers forgotten"] += 1

    def _window(self):
        app = self._app
        for mode in "compact", "full", "off":
            app.size, app.overlay.mode = (self._random.randint(32, 160), self._random.randint(32, 120)), mode
            yield app.capture_frame_async()
            yield self._pause(30)
            if mode == "full":
                app.overlay.pause()
                yield self._pause()
            self.done["resizes"] += 1
        app.size = _SIZE

    def _objects(self):
        for _ in range(4):
            self._shape.mesh = Mesh.sphere(self._random.randint(4, 8))
            level = engine.load_scene(self._app, self._folder / "level.toml")["level"]
            add = self._app.scene.create_object(parent=level).add_component
            add(engine.InstanceRenderer(mesh=Mesh.cone(4), tensor=Tensor.zeros((9, 3), backend="gpu")))
            add(engine.MeshRenderer(mesh=Mesh.quad(), texture=add(engine.Canvas(size=(16, 16)))))
            add(engine.ScreenText(text=f"Frame {self._app.time.frame}", size=self._random.randint(8, 40)))
            level.destroy(delay=3600)  # A time limit that it never reaches.
            yield self._pause()
            level.destroy()
            self.done["scene files loaded and destroyed"] += 1

    def _sources(self):
        files = [engine.source_for(self._folder / name) for name in ("picture.png", "video.gif")]
        for source in *files, engine.ArraySource(frames=np.zeros((5, 16, 16, 3), np.uint8)):
            self._add(source).scene_object.add_component(engine.ScreenImage(texture=source, rect=(0.5, 0, 0.3, 0.3)))
            yield self._director.wait_until(lambda source=source: source.is_ready)
            yield self._pause(30)
            source.scene_object.destroy()
            self.done["sources opened and closed"] += 1

    def _scripts(self):
        for works in "False, 'on purpose'", "True":
            version = next(self._versions)
            (self._folder / "edited.py").write_text(_SCRIPT.format(version=version, works=works))
            yield self._director.wait_until(lambda version=version: getattr(self._edited, "version", 0) == version)
            self.done["scripts reloaded"] += 1

    def _shaders(self):
        path, version = self._folder / "effect.glsl", next(self._versions)
        path.write_text("#error on purpose")
        yield self._director.wait_until(lambda: self._effect._watch in self._app._errors.shown)
        path.write_text(_SHADER.format(version=version))
        yield self._director.wait_until(lambda: f"version{version}" in self._effect._program.words)
        self.done["shaders reloaded"] += 1
