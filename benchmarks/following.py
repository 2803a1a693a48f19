"""How near a followed result is to the truth, beside a held one, and what following costs a frame.

Each video comes with a second one that moves in the same way and has unrelated colours. The model follows the first
and gives the second, so its result cannot be guessed from the live picture.
"""

import argparse
from collections.abc import Callable

import numpy as np
from PIL import Image

from framefit.assets.training.frames import Timelapse, true_boxes
from framefit.demos import detect
from framefit.engine import App, Budget, InputPlaceholder, MLComponent, OutputPlaceholder
from framefit.inference import FunctionalGraph, Model, functional
from measuring import on_software

WIDTH, HEIGHT = SIZE = 384, 216
LAYERS, FRAMES, LATE = 12, 72, 20
Video = Callable[[Image.Image, int], Image.Image]


def world(seed: int) -> Image.Image:
    rng = np.random.default_rng(seed)
    layers = [Image.fromarray(rng.integers(0, 256, (n, n, 3), "u1")).resize((1600, 1600), 3) for n in (32, 100, 220)]
    return Image.fromarray(np.mean(layers, axis=0).astype("u1"))


def view(picture: Image.Image, x: float = 0, y: float = 0, zoom: float = 1, degrees: float = 0) -> Image.Image:
    cosine, sine = np.cos(np.radians(degrees)) / zoom, np.sin(np.radians(degrees)) / zoom
    turn = np.array([[cosine, -sine], [sine, cosine]])
    matrix = np.column_stack([turn, (800 + x, 800 + y) - turn @ (WIDTH / 2, HEIGHT / 2)])
    return picture.transform(SIZE, Image.Transform.AFFINE, matrix.ravel().tolist(), Image.Resampling.BILINEAR)


def crossing(picture: Image.Image, frame: int) -> Image.Image:
    shown = view(picture, 0.5 * frame)
    for index, (x, y, across, down) in enumerate([(20, 20, 2, 0), (300, 130, -2, 0), (150, 150, 1, -1)]):
        shown.paste(picture.crop((100 * index, 0, 100 * index + 70, 60)), (x + across * frame, y + down * frame))
    return shown


VIDEOS: dict[str, Video] = {
    "a pan of 1 pixel a frame": lambda picture, frame: view(picture, frame, frame / 3),
    "a pan of 4 pixels a frame": lambda picture, frame: view(picture, 4 * frame - 150),
    "shaking, up to 14 pixels a frame": lambda picture, f: view(picture, 24 * np.sin(0.55 * f), 12 * np.cos(0.4 * f)),
    "a zoom of 1% a frame": lambda picture, frame: view(picture, zoom=0.7 * 1.01**frame),
    "a turn of 1° a frame": lambda picture, frame: view(picture, degrees=frame),
    "three things that cross": crossing,
}


def slow_copy() -> Model:
    graph = FunctionalGraph()
    seen, paint = (graph.add_input(name, (1, 3, HEIGHT, WIDTH)) for name in ("seen", "paint"))
    for _ in range(LAYERS - 1):
        paint = functional.conv2d(paint, np.eye(3, dtype="f4")[..., None, None]).relu()
    return graph.compile(paint + 0 * seen, 1 - seen)


def errors(video: Video) -> tuple[np.ndarray, float]:
    """The followed error as a share of the held one, for the unrelated picture and a negative; and its time."""
    with App("headless", (8, 8)) as app:
        model, worlds, found = slow_copy(), (world(0), world(1)), []
        textures = [app.context.texture(SIZE, 3) for _ in worlds]
        inputs = [InputPlaceholder(name) for name in ("seen", "paint")]
        outputs = [OutputPlaceholder(each.name, mode="texture", follow="seen") for each in model.outputs]
        for placeholder, texture in zip(inputs, textures, strict=True):
            placeholder.texture = texture
        ml = MLComponent(model, placeholders=[*inputs, *outputs], budget=Budget(layers=1), auto_run=True)
        app.scene.create_object().add_component(ml).wait_on_loading()
        truths: dict[int | None, np.ndarray] = {}
        for frame in range(FRAMES):
            seen, paint = (np.asarray(video(each, frame)) for each in worlds)
            for texture, pixels in zip(textures, (seen, paint), strict=True):
                texture.write(pixels)
            app.step()
            truth = truths[app.time.frame] = np.array([paint, 255 - seen], "f4")
            if frame >= 2 * LAYERS:
                shown = [
                    np.frombuffer(each.texture.read(), "u1").reshape(HEIGHT, WIDTH, 4)[..., :3] for each in outputs
                ]
                found.append([np.abs(each - truth).mean(axis=(1, 2, 3)) for each in (shown, truths[ml.output_frame])])
        spans = [each for each in app.profiler.trace()["traceEvents"] if each["name"].endswith("(following)")]
    followed, held = np.mean(found, axis=0)
    return followed / held, float(np.median([each["dur"] for each in spans])) / 1000


def overlaps(by_flow: bool) -> np.ndarray:
    """The mean IoU of the detect demo's boxes with their true ones: when new, and held and followed when late."""
    found = []
    with App("headless", (768, 432), clock=(clock := Timelapse())) as app:
        detect.setup(app, seed=3000)
        (demo,) = app.scene.find_components(detect.Detections)
        demo.ml.auto_run, demo.ml.budget = False, None
        demo.ml.wait_on_loading()
        if by_flow:  # Such a camera may draw over anything, so its matrices do not tell the whole story.
            demo.harbor.camera.background = None
        for _ in range(12):
            demo.harbor.shuffle()
            app.step()
            demo.ml.run_immediate(True)
            first = true_boxes(demo.harbor)
            for _ in range(LATE):
                clock.seconds += 1 / 60
                app.step()
            last, scale = true_boxes(demo.harbor), 2 * app.size
            for held, followed in zip(demo.found, demo.image.follow_boxes(demo.found[:, :4]), strict=True):
                scores = [iou(held[:4] * scale, each[:4]) * (each[4] == held[4]) for each in first]
                if max(scores) > 0.5:
                    truth = last[np.argmax(scores), :4]
                    found.append((max(scores), iou(held[:4] * scale, truth), iou(followed.clip(0, 1) * scale, truth)))
    return np.array(found)


def iou(one: np.ndarray, other: np.ndarray) -> float:
    """It is 0 for a box that has been lost."""
    shared = np.prod((np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0))
    union = np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared
    return float(shared / union) if union > 0 else 0.0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("videos", "boxes"))
    only = parser.parse_args().only
    with App("headless"):
        on_software()
    for name, made in VIDEOS.items() if only != "boxes" else ():
        (unrelated, negative), ms = errors(made)
        print(f"{name}: {unrelated:.2f} of the held error, and {negative:.2f} for a negative; {ms:.1f} ms for both")
    for way in ("matrices", "flow") if only != "videos" else ():
        rows = overlaps(by_flow=way == "flow")
        (new, held, followed), worst = rows.mean(axis=0), rows[rows[:, 1].argsort()[: len(rows) // 4]].mean(axis=0)
        print(
            f"{len(rows)} boxes by {way}: IoU {new:.2f} when new. {LATE} frames late, {held:.2f} held "
            f"and {followed:.2f} followed; for the fastest quarter, {worst[1]:.2f} and {worst[2]:.2f}"
        )
