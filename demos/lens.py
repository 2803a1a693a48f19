"""A camera lens: a hat on every head, in front of a blurred or a painted background."""

import numpy as np

from framefit.demos.hud import ACCENT, Keys, labels, unit
from framefit.demos.props import RED, TEAL, VIOLET, YELLOW, ramp
from framefit.engine import (
    App,
    ArraySource,
    BackgroundBlur,
    BackgroundReplace,
    Camera,
    Component,
    FaceAnchor,
    FaceTracker,
    Light,
    Mesh,
    MeshRenderer,
    PersonMask,
    TextureSource,
    VirtualCamera,
    WebcamSource,
    source_for,
)

BACKGROUNDS = ("blur", "sunset", "as it is")
HATS = ((VIOLET, YELLOW), (TEAL, RED))  # Each is the colour of the felt, and of the band.
LONGEST_SIDE = {True: 640, False: 1280}  # Of the source, on a software renderer and on a GPU.


def top_hat(felt: str, band: str) -> Mesh:
    """One unit is the width of a face, and the origin is in the middle of the opening."""
    brim = Mesh.lathe([(0, 0), (0.55, 0), (0.74, 0.03), (0.8, 0.08), (0.73, 0.06), (0.55, 0.04)], 28)
    side, lid = Mesh.lathe([(0.55, 0.04), (0.53, 0.4), (0.58, 0.85)], 28), Mesh.lathe([(0.58, 0.85), (0, 0.87)], 28)
    ribbon = Mesh.lathe([(0.565, 0.04), (0.55, 0.24)], 28)
    buckle = Mesh.cube().placed((0, 0.15, 0.56), (0.22, 0.22, 0.04)).painted("white")
    parts = [part.smoothed().painted(felt) for part in (brim, side, lid)]
    return Mesh.combine(*parts, ribbon.smoothed().painted(band), buckle).placed(scale=(1.12, 0.9, 1.2))


def sunset() -> np.ndarray:
    down, across = np.mgrid[0:1:180j, 0:1.78:320j]
    sky = ramp(down, {0: "#2b1b6b", 0.45: "#e2547b", 0.75: "#ffb057", 0.76: "#173a6b", 1: "#0d1c3d"})
    sun = np.clip((0.13 - np.hypot(across - 1.4, down - 0.68)) * 180, 0, 1) * (down < 0.755)
    return np.asarray(255 * (sky + sun[..., None] * ((1, 0.95, 0.75) - sky)), np.uint8)


class Lens(Component):
    source: TextureSource
    fits_window: bool = True
    background: int = 0  # An index of BACKGROUNDS.
    shows_landmarks: bool = False

    def awake(self) -> None:
        add, scene = self.scene_object.add_component, self.app.scene
        self.tracker = add(FaceTracker(source=self.source, max_faces=len(HATS)))
        self.mask = add(PersonMask(source=self.source))
        backdrop = add(ArraySource(frames=[sunset()]))
        self.effects = add(BackgroundBlur(mask=self.mask)), add(BackgroundReplace(mask=self.mask, background=backdrop))
        self.camera = add(Camera(background_fit="contain", field_of_view=30))
        sun = scene.create_object("sun", position=(-2, 3, 4))
        sun.transform.look_at((0, 0, 0))
        sun.add_component(Light(color=(0.7, 0.68, 0.62), ambient=(0.45, 0.45, 0.5)))
        self.hats = [scene.create_object("hat") for _ in HATS]
        for index, (hat, colors) in enumerate(zip(self.hats, HATS, strict=True)):
            hat.add_component(FaceAnchor(tracker=self.tracker, point="top", index=index))
            hat.add_component(MeshRenderer(mesh=top_hat(*colors), gloss=0.15))
        self.call: VirtualCamera | None = None
        self.message, self._message_ends = "", 0.0

    def update(self) -> None:
        self._read_keys()
        if self.fits_window and self.source.is_ready:  # Pixels that fall on pixels are also the quickest to draw.
            self.app.size, self.fits_window = self.source.texture.size, False
        choices = (*self.effects, self.source)
        self.camera.background = chosen = choices[self.background % len(choices)]
        self.mask.enabled = chosen is not self.source
        for effect in self.effects:
            effect.enabled = effect is chosen

    def _read_keys(self) -> None:
        self.background += self.input.was_pressed("b")
        self.shows_landmarks ^= self.input.was_pressed("l")
        for hat in self.hats:
            hat.enabled ^= self.input.was_pressed("h")
        if self.input.was_pressed("v"):
            self._switch_call()

    def _switch_call(self) -> None:
        if self.call is None:
            self.call = self.scene_object.add_component(VirtualCamera(on_failed=self._call_failed))
        else:
            self.call.destroy()
            self.call = None

    def _call_failed(self, error: Exception) -> None:
        print(error)
        self.message, self._message_ends = "no virtual camera: see the terminal", self.time.elapsed + 5
        self._switch_call()

    def on_render(self) -> None:
        step = unit(self.app)
        for face in self.tracker.faces if self.shows_landmarks and self.camera.background_rect else ():
            places = self.camera.background_to_screen(face.landmarks[:, :2]).round()
            self.app.draw.rects(np.column_stack([places, np.ones_like(places)]), ACCENT)
            pose, (x, y) = face.pose, self.camera.background_to_screen((face.pose.center[0], face.box[3]))
            angles = f"yaw {pose.yaw:.0f}, pitch {pose.pitch:.0f}, roll {pose.roll:.0f}"
            labels(self.app, [f"face {face.id}: {angles}"], x, y + 6 * step, align=0.5)
        loaded = (self.tracker.loading_progress + (self.mask.loading_progress if self.mask.enabled else 1)) / 2
        notes = [f"loading {loaded:.0%}"] * (loaded < 1) + ["in a call"] * (self.call is not None)
        right = self.app.size[0] - 10 * step
        labels(self.app, BACKGROUNDS, right, 10 * step, align=1, chosen=self.background % len(BACKGROUNDS))
        labels(self.app, notes + [self.message] * (self.time.elapsed < self._message_ends), right, 35 * step, align=1)


def setup(app: App, source: str = "camera", fits_window: bool = True) -> None:
    studio = app.scene.create_object("lens")
    picture = source_for(source, max_side=LONGEST_SIDE[app.is_software_rendered])
    if isinstance(picture, WebcamSource):
        picture.mirror = True
    studio.add_component(Lens(source=studio.add_component(picture), fits_window=fits_window))
    studio.add_component(Keys(hints=["B: background", "H: hats", "L: landmarks", "V: virtual camera"]))
    app.overlay.visible = False  # It would cover a face.
