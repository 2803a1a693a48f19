"""The lens demo on a 640×360 video: what a frame costs, and how often results come.

The video is scikit-image's portrait of an astronaut, which sways, turns and comes closer.
"""

import argparse
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from PIL import Image
from skimage.data import astronaut

from framefit.demos import lens
from framefit.engine import App, FaceTracker, MLComponent, PersonMask

SIZE, FPS, FRAMES, MARGIN = (640, 360), 30, 180, 300


def write_video(path: Path) -> None:
    picture = Image.fromarray(np.pad(astronaut(), ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)), "symmetric"))
    face = complex(224 + MARGIN, 120 + MARGIN)
    picture.paste((200, 190, 180), (0, 0, picture.width, MARGIN))  # The reflections have faces too.
    picture.paste((200, 190, 180), (0, 0, MARGIN, MARGIN + 230))
    picture.paste((200, 190, 180), (MARGIN + 512, 0, picture.width, MARGIN + 230))
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", FPS, width=SIZE[0], height=SIZE[1], bit_rate=4_000_000)
        for phase in np.arange(FRAMES) * 2 * np.pi / FRAMES:
            step = np.exp(-1j * np.radians(20 * np.sin(2 * phase))) / (1.25 + 0.15 * np.sin(phase))
            start = face - step * complex(320 + 110 * np.sin(phase), 200 + 12 * np.sin(3 * phase))
            matrix = step.real, -step.imag, start.real, step.imag, step.real, start.imag
            frame = picture.transform(SIZE, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())


def measure(video: Path, backend: str, window: str, frames: int) -> None:
    with App(window, SIZE, fps=FPS) as app:
        lens.setup(app, str(video))
        tracker, mask, start = app.scene.find_component(FaceTracker), app.scene.find_component(PersonMask), time.time()
        tracker.backend = mask.backend = backend
        app.run(3)
        app.profiler.reset()
        while not (tracker.faces and mask.is_ready):
            app.run(1)
        loading = app.profiler.report()["work_ms"]
        print(f"{backend}: a face and a mask after {time.time() - start:.1f} s. ", end="")
        print(f"Work in a frame until then: p95 {loading['p95']:.1f} ms, and {loading['max']:.0f} at worst")

        app.run(FPS)
        app.profiler.reset()
        results = {ml: set() for ml in app.scene.find_components(MLComponent)}
        start, with_a_face = time.time(), 0
        for _ in range(frames):
            app.run(1)
            with_a_face += len(tracker.faces) == 1
            for ml, seen in results.items():
                seen.add(ml.output_frame)
        seconds, report = time.time() - start, app.profiler.report()
        faces, masks = (
            sum(len(seen) - 1 for ml, seen in results.items() if ml.scene_object.name == name) / seconds
            for name in ("face mesh", "person mask")
        )
        work = report["work_ms"]
        print(f"  work in a frame {work['p50']:.1f} ms, p95 {work['p95']:.1f}, at {report['fps']:.1f} frames a second")
        print(f"  {faces:.1f} face results and {masks:.1f} masks a second; a face in {with_a_face} of {frames} frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", nargs="+", default=["gpu", "cpu"])
    parser.add_argument("--window", default="headless")
    parser.add_argument("--frames", type=int, default=2 * FRAMES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_video(video := Path(folder, "astronaut.mp4"))
        for backend in options.backend:
            measure(video, backend, options.window, options.frames)


if __name__ == "__main__":
    main()
