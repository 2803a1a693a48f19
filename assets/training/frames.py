"""Frames of the demos' scenes, and where the objects in them truly are. It needs no extra."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from framefit.demos import detect
from framefit.demos.harbor import KINDS, Harbor
from framefit.demos.island import build_island
from framefit.engine import App, Clock, MeshRenderer, RenderTarget

Rows = NDArray[np.float64]


class Timelapse(Clock):
    seconds = 0.0

    def now(self) -> float:
        return self.seconds


def island_frames(count: int = 24) -> list[Image.Image]:
    """Views from all round the demo's island."""
    clock, frames = Timelapse(), []
    with App("headless", (640, 360), clock=clock) as app:
        app.time.max_delta = 10
        build_island(app.scene)
        for _ in range(count):
            frames.append(Image.fromarray(app.capture_frame()))
            clock.seconds += 3.75
    return frames


def true_boxes(harbor: Harbor) -> Rows:
    """Left, top, right and bottom in pixels, kind, and the share inside the picture. Hidden parts are included."""
    rows = []
    for thing in harbor.things:
        shown = thing.get_component(MeshRenderer)
        assert shown and shown.mesh
        matrix = np.array(thing.transform.matrix.to_list())[:, :3]
        pixels = harbor.camera.world_to_screen(shown.mesh.triangles.reshape(-1, 3) @ matrix[:3] + matrix[3])
        whole = np.array([pixels.min(axis=0), pixels.max(axis=0)])
        inside = whole.clip(0, harbor.camera.texture.size)
        rows.append([*inside.ravel(), KINDS.index(thing.name), np.prod(np.diff(inside.T) / np.diff(whole.T))])
    return np.array(rows)


def harbor_frames(count: int, size: tuple[int, int], seed: int) -> Iterator[tuple[NDArray[np.uint8], Rows]]:
    """Windows of many shapes, each letterboxed into `size`, with their boxes."""
    clock, rng = Timelapse(), np.random.default_rng(seed)
    for _ in range(count // 40):
        shape = np.array([size[0] / size[1] if rng.random() < 0.5 else np.exp(rng.uniform(-0.7, 1.2)), 1])
        width, height = (shape * (size / shape).min()).round().astype(int).tolist()
        with App("headless", (8, 8), clock=clock) as app:
            app.time.max_delta = app.time.fixed_delta = 100
            harbor = Harbor(app.scene, int(rng.integers(2**32)))
            harbor.camera.target = target = RenderTarget((2 * width, 2 * height))
            for index in range(40):
                if index % 4 == 3:
                    harbor.shuffle()
                clock.seconds += rng.uniform(5, 30)
                app.step()
                frame = Image.frombytes("RGBA", target.size, target.texture.read()).convert("RGB")
                picture, corner = Image.new("RGB", size), ((size[0] - width) // 2, (size[1] - height) // 2)
                picture.paste(ImageOps.flip(frame).reduce(2), corner)
                yield np.asarray(picture), true_boxes(harbor) * [0.5, 0.5, 0.5, 0.5, 1, 1] + [*corner, *corner, 0, 0]


def detection_rates(size: tuple[int, int], count: int, seed: int) -> tuple[float, float]:
    """The recall and precision of the detect demo's boxes, over `count` new harbors in a window of this size.

    A box is right if it has its object's kind and overlaps it by half. Objects mostly outside the window need no box.
    """
    clock, hits, objects, right, boxes = Timelapse(), 0, 0, 0, 0
    with App("headless", size, clock=clock) as app:
        app.time.max_delta = app.time.fixed_delta = 100
        detect.setup(app, seed)
        (shown,) = app.scene.find_components(detect.Detections)
        shown.ml.budget = None
        shown.ml.wait_on_loading()
        shown.ml.cancel()
        for _ in range(count):
            shown.harbor.shuffle()
            clock.seconds += 7
            app.step()
            shown.ml.run_immediate(sync=True)
            app.step()
            truth, matched = true_boxes(shown.harbor), set()
            for found in shown.found * [*size, *size, 1, 1]:
                overlaps = _overlaps(found, truth) * (truth[:, 4] == found[4])
                matched |= {int(overlaps.argmax())} if overlaps.max() >= 0.5 else set()
            wanted = set(np.flatnonzero(truth[:, 5] >= 0.5).tolist())
            hits, objects = hits + len(matched & wanted), objects + len(wanted)
            right, boxes = right + len(matched), boxes + len(shown.found)
    return hits / objects, right / max(boxes, 1)


def _overlaps(box: Rows, others: Rows) -> Rows:
    shared = (np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
    areas = (box[2:4] - box[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(axis=1)
    return np.asarray(shared / (areas - shared))
