"""The part of the soak that moves: late results that follow their pictures, and trackers."""

import itertools
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np

from framefit import engine
from framefit.engine import Budget, Component, InputPlaceholder, Mesh, MLComponent, OutputPlaceholder
from framefit.inference import FunctionalGraph
from stand_ins import write_stand_ins

_SIZE, _LAYER = (48, 28), "followed"
_BOX = (0.4, 0.4, 0.6, 0.6)
_FOLLOWERS_BUDGET = Budget.auto(min_ms=4)  # With a most, the log would depend on how fast the machine follows.
_BETWEEN_RUNS, _BETWEEN_BOXES, _BLENDED_IN = 16, 5, 7  # Frames.
_WALL = np.random.default_rng(0).integers(128, 256, (8, 20, 3), np.uint8).repeat(4, 0).repeat(4, 1)

MOTION_COUNTS = (
    *(f"{what} by {way}" for what in ("results", "textures moved", "boxes moved") for way in ("matrices", "flow")),
    "followed pictures of a new size",
    "followers destroyed",
    "faces found",
    "faces lost",
    "frames with a tracked face",
    "frames with a person's mask",
    "lenses destroyed",
)


class _Video(engine.ArraySource):
    """A wall that sways from side to side."""

    is_dark = False

    def update(self) -> None:
        (width, height), left = self.size, round(10 + 10 * math.sin(self.time.frame / 10))
        self.push(_WALL[:height, left : left + width] * (not self.is_dark))


class _Follower(Component):
    """It runs a model now and then, and counts the frames in which its result is moved between runs."""

    def __init__(self, done: Counter[str], way: str, texture, backend: str) -> None:
        super().__init__()
        self._done, self._way, self._pixels, self._result_frame = done, way, b"", None
        self.image, self._output = InputPlaceholder(follow=True), OutputPlaceholder(mode="texture", follow=True)
        self.image.texture, graph = texture, FunctionalGraph()
        model = graph.compile(1 - graph.add_input("x", (1, 3, 14, 24)))
        self.ml = MLComponent(model, placeholders=[self.image, self._output], backend=backend, budget=_FOLLOWERS_BUDGET)
        self.ml.on_running_finished = self._finished

    def awake(self) -> None:
        self.scene_object.add_component(self.ml)

    def update(self) -> None:
        if self.ml.state is engine.ModelState.IDLE and self.time.frame % _BETWEEN_RUNS == 0:
            self.ml.run_immediate(False)

    def on_render(self) -> None:
        if self._result_frame is not None:
            before, self._pixels = self._pixels, self._output.texture.read()
            is_blended_in = self.time.frame > self._result_frame + _BLENDED_IN
            self._done[f"textures moved by {self._way}"] += is_blended_in and self._pixels != before
            if self.time.frame % _BETWEEN_BOXES == 0:
                shift = np.abs(self.image.follow_boxes(_BOX) - _BOX).max()
                self._done[f"boxes moved by {self._way}"] += bool(shift > 0.01)

    def two_results(self):
        for _ in range(2):
            last = self._result_frame
            yield self.wait_until(lambda last=last: self._result_frame != last)

    def _finished(self) -> None:
        self._result_frame = self.time.frame
        self._done[f"results by {self._way}"] += 1


def _camera(size: tuple[int, int], **settings) -> engine.Camera:
    return engine.Camera(target=engine.RenderTarget(size), layers=[_LAYER], **settings)


class MotionChurn(Component):
    """Two followers and a face tracker work in every frame. Others come and go, on each backend by turns.

    All that it makes is under its own object.
    """

    def __init__(self, folder: Path, done: Counter[str]) -> None:
        super().__init__()
        self._folder, self._done = folder, done
        self._random, self._backends = random.Random(0), itertools.cycle(("gpu", "cpu"))

    def awake(self) -> None:
        write_stand_ins(self._folder)
        add, done = self._add, self._done
        add(engine.MeshRenderer(mesh=Mesh.cube(), color="orange", layer=_LAYER)).transform.position = 0, 0, -3
        self._camera, self._video = add(_camera(_SIZE)), add(_Video(size=_SIZE))
        followers = [
            add(_Follower(done, "matrices", self._camera.texture, "gpu")),
            add(_Follower(done, "flow", self._video.texture, "gpu")),
            wanderer := add(_Follower(Counter(), "either", self._video.texture, "gpu")),
        ]
        self._wanderer = wanderer
        self._tracker = add(engine.FaceTracker(source=self._video, models=self._folder, max_rate=3, backend="gpu"))
        self._tracker.on_face_found = lambda face: done.update(["faces found"])
        self._tracker.on_face_lost = lambda face: done.update(["faces lost"])
        for each in self._tracker, *(follower.ml for follower in followers):
            each.wait_on_loading()

    def update(self) -> None:
        self._camera.transform.position = 0.3 * math.sin(self.time.frame / 10), 0, 0
        self._done["frames with a tracked face"] += bool(self._tracker.faces)

    def chores(self):
        backend = next(self._backends)
        return [
            self._other_pictures(),
            self._other_faces(),
            self._passing_followers(backend),
            self._passing_lens(backend),
        ]

    def _create(self):
        return self.app.scene.create_object(parent=self.scene_object)

    def _add(self, component):
        return self._create().add_component(component)

    def _other_size(self) -> tuple[int, int]:
        """They are too near each other to need different shaders."""
        return self._random.randint(49, 60), self._random.randint(25, 31)

    def _other_pictures(self):
        follower = self._wanderer
        follower.enabled = follower.ml.enabled = True
        for picture in self._add(_camera(self._other_size())), self._add(_Video(size=self._other_size())):
            follower.image.texture = picture.texture
            yield from follower.two_results()
            picture.scene_object.destroy()
            self._done["followed pictures of a new size"] += 1
        follower.enabled = follower.ml.enabled = False

    def _other_faces(self):
        tracker = self._tracker
        yield self.wait_until(lambda: tracker.faces)
        tracker.source = video = self._add(_Video(size=self._other_size()))
        yield self.wait_frames(2)
        yield self.wait_until(lambda: tracker.faces)
        video.is_dark = True
        yield self.wait_until(lambda: not tracker.faces)
        tracker.source = self._video
        video.scene_object.destroy()

    def _passing_followers(self, backend: str):
        add = (group := self._create()).add_component
        pictures = add(_camera(self._other_size())), add(_Video(size=self._other_size()))
        for follower in [add(_Follower(Counter(), "either", each.texture, backend)) for each in pictures]:
            yield follower.ml.when_loaded()
            yield from follower.two_results()
        group.destroy()
        self._done["followers destroyed"] += len(pictures)

    def _passing_lens(self, backend: str):
        add = (lens := self._create()).add_component
        add(_Video(size=self._other_size()))
        tracker = add(engine.FaceTracker(models=self._folder, backend=backend))
        mask = add(engine.PersonMask(models=self._folder, backend=backend))
        camera = add(_camera(_SIZE, background=add(engine.BackgroundBlur())))
        anchor = self.app.scene.create_object(parent=lens).add_component(
            engine.FaceAnchor(tracker=tracker, camera=camera)
        )
        yield self.wait_until(lambda: anchor.face and mask.is_ready)
        for _ in range(_BLENDED_IN):
            self._done["frames with a person's mask"] += any(mask.texture.read()[::4])
            yield
        lens.destroy()
        self._done["lenses destroyed"] += 1
