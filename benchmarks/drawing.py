"""What drawing, sources and captures add to a frame at 960×540, and instances against separate objects."""

from functools import partial

import numpy as np

from framefit.demos.island import build_island
from framefit.engine import (
    App,
    ArraySource,
    Camera,
    Canvas,
    InstanceRenderer,
    Mesh,
    MeshRenderer,
    PostEffect,
    ScreenText,
)
from framefit.inference import Readback, Tensor
from framefit.inference.measuring.timing import alternate
from measuring import on_software

COUNT = 2000


def compare(app: App) -> None:
    app.scene.create_object(position=(0, 0, 60)).add_component(Camera())
    groups = {name: app.scene.create_object(name) for name in ("instances", "objects", "canvas", "source", "effect")}
    dart, places = Mesh.cone(3).placed(scale=0.4), np.random.default_rng(0).uniform(-20, 20, (COUNT, 3))
    groups["instances"].add_component(InstanceRenderer(mesh=dart, tensor=Tensor(places.astype("f4"), "auto")))
    for place in places:
        app.scene.create_object(parent=groups["objects"], position=place).add_component(MeshRenderer(mesh=dart))
    groups["canvas"].add_component(Canvas())
    groups["effect"].add_component(PostEffect(code="void main() { color = 1.0 - texture(source, uv); }"))
    source, frame = groups["source"].add_component(ArraySource(channel_order="BGR")), np.zeros((540, 960, 3), "u1")
    cases = {
        "instances": (f"{COUNT} instances", app.step),
        "objects": (f"{COUNT} objects", app.step),
        "canvas": ("a canvas's upload", app.step),
        "effect": ("a post effect", app.step),
        "source": ("a pushed BGR frame", lambda: (source.push(frame), app.step())),
        "capture": ("an asynchronous capture", lambda: (app.capture_frame_async().add_done_callback(read), app.step())),
    }
    for group in groups.values():
        group.enabled = False
    added = {}
    for name, (label, work) in cases.items():
        group = groups.get(name) or app.scene.create_object()
        before = alternate({"empty": app.step}, rounds=60)["empty"]
        group.enabled = True
        added[name] = alternate({name: work}, rounds=60)[name] - before
        group.enabled = False
        print(f"{label}: {added[name] * 1e3:.2f} ms, {added[name] / before:.1f} times a frame without it")
    print(f"Instances are {added['objects'] / added['instances']:.0f} times as quick as objects.")


def island(app: App) -> None:
    """The style demo's scene, against what is drawn around it."""
    camera = build_island(app.scene)
    labels = app.scene.create_object("labels")
    for row in range(15):
        labels.add_component(ScreenText(text="Drop a picture here", position=(0.02, row / 16), size=12))
    source = app.scene.create_object().add_component(ArraySource())
    source.push(np.zeros((360, 640, 3), "u1"))
    video = app.scene.create_object().add_component(Camera(background=source, layers=[]))
    parts = {"the island": camera, "15 labels": labels, "a 640×360 background": video}

    def frame(shown: object) -> None:
        for part in parts.values():
            part.enabled = part is shown
        app.step()

    work = {name: partial(frame, part) for name, part in {"empty": None, **parts}.items()}
    times = alternate(work | {"a pick on the island": partial(camera.pick, (480, 300))}, rounds=60)
    empty = times.pop("empty")
    for name, seconds in times.items():
        print(f"{name}: {seconds * 1e3:.2f} ms, {seconds / empty:.1f} times an empty frame")


def read(capture: Readback) -> None:
    capture.result()


if __name__ == "__main__":
    with App("headless") as made:
        on_software()
        compare(made)
    with App("headless") as made:
        island(made)
