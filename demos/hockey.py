"""Air hockey against a neural network, with loaded meshes, sound, a menu and a score."""

from typing import Any

import numpy as np

from framefit import engine as ff
from framefit.assets import HOCKEY

# A place on the table is a complex number, x + iz, from its middle. You defend the left goal.
LENGTH, WIDTH, CORNER, GOAL, PUCK, MALLET = 1.6, 0.9, 0.3, 0.38, 0.075, 0.125  # The first two and GOAL are halves.
BLUE, PINK, WINNING_SCORE, SHOT_SECONDS = "#35d6ff", "#ff4f9a", 5, 6


def limit(vector: Any, length: Any) -> Any:
    return vector * np.minimum(1, length / (abs(vector) + 1e-9))


def inside(place: Any, radius: float, middle: Any = 0, length: float = LENGTH) -> Any:
    """The nearest place at which a disc fits in a rectangle with round corners."""
    x, z = length - CORNER, WIDTH - CORNER
    core = middle + np.minimum(np.maximum(place.real - middle, -x), x) + 1j * np.minimum(np.maximum(place.imag, -z), z)
    return core + limit(place - core, CORNER - radius)


class Rink:
    """The physics of any number of tables at once. The network was trained on hundreds."""

    def __init__(self, count: int = 1) -> None:
        self.puck, self.velocity = np.zeros((2, count), complex)
        self.mallets = np.array([[-1.3 + 0j], [1.3]]).repeat(count, 1)

    def view(self) -> Any:
        """What the network sees: the puck, its velocity, and its own mallet."""
        return np.stack([self.puck, self.velocity / 3, self.mallets[1]], 1).view(float)

    def step(self, moves: Any, seconds: float) -> tuple[Any, Any]:
        """`moves` are the mallets' velocities. It gives how hard the puck hit a mallet, and how hard a wall."""
        moved = inside(self.mallets + moves * seconds, MALLET, np.array([[-0.5], [0.5]]) * LENGTH, LENGTH / 2)
        moves, self.mallets = (moved - self.mallets) / seconds, moved
        apart = self.puck + self.velocity * seconds - moved
        normal, overlap = apart / (abs(apart) + 1e-9), np.maximum(PUCK + MALLET - abs(apart), 0)
        hit = np.maximum(((moves - self.velocity) * normal.conj()).real, 0) * (overlap > 0)
        free = self.puck + self.velocity * seconds + (normal * overlap).sum(0)
        velocity = self.velocity + 1.75 * (normal * hit).sum(0)
        self.puck = np.where(abs(free.imag) < GOAL - PUCK / 2, free, inside(free, PUCK))
        normal = limit((self.puck - free) * 1e6, 1)
        wall = np.maximum(-(velocity * normal.conj()).real, 0)
        self.velocity = limit(velocity + 1.9 * normal * wall, 5) * (1 - 0.25 * seconds)
        return hit.max(0), wall


class Backdrop(ff.Component):
    """The table never moves, so it is drawn once for each size of window: large, and then shrunk to smooth it."""

    camera: ff.Camera

    def awake(self) -> None:
        add = self.scene_object.add_component
        self.large = add(ff.Camera(near=1, far=20, background="#070a16", layers=["table"], render_order=-2))
        self.small = add(ff.Camera(layers=[], render_order=-1))

    def update(self) -> None:
        width, height = size = self.app.size
        self.large.enabled = self.small.enabled = self.small.target is None or self.small.target.size != size
        if self.small.enabled:
            times = 2 if max(size) <= 2048 else 1
            self.large.target = self.small.background = ff.RenderTarget((times * width, times * height))
            self.small.target = self.camera.background = ff.RenderTarget(size)
            self.large.field_of_view = self.camera.field_of_view = min(30 * max(1, 16 / 9 * height / width), 100)


class Hockey(ff.Component):
    skill: int = 3  # From 1 to 5. It sets how fast the network's mallet can move.
    camera: ff.Camera
    brain: ff.MLComponent

    def awake(self) -> None:
        add, table = self.scene_object.add_component, self.app.scene.load_object(HOCKEY / "table.glb")
        self.pieces = {each.name: each.transform for each in table.children}
        for renderer in table.get_components_in_children(ff.MeshRenderer):
            renderer.layer, renderer.gloss = ("table", 0) if renderer.scene_object.name == "table" else ("pieces", 0.5)
        self.sounds = {path.stem: add(ff.SoundEffect(path=path)) for path in HOCKEY.glob("*.wav")}
        music = add(ff.Music(path=HOCKEY / "music.ogg", volume=0.35))
        self.rink, self.score, self.rng = Rink(), [0, 0], np.random.default_rng(0)
        self.sparks: list[tuple[float, complex, Any, str]] = []  # When and where each burst began, and how it flies.
        self.uses_mouse, self.wait, self.held = False, 0.0, 0.0

        add = self.app.scene.create_object("menu").add_component
        self.menu = add(ff.Menu(title="Air hockey", position=(0.5, 0.57), accent=BLUE))
        self.menu.text = f"The first to {WINNING_SCORE} goals wins."
        self.resume = add(ff.Button(text="Resume", enabled=False))
        self.resume.on_click = lambda: setattr(self.menu, "enabled", False)
        add(ff.Button(text="New game", on_click=self.begin))
        self.level = add(ff.Slider(text="The network's speed", value=self.skill, minimum=1, maximum=5, step=1))
        add(ff.Slider(text="Volume", value=1, step=0.05, on_change=lambda value: setattr(self.app, "volume", value)))
        add(ff.Toggle(text="Music", value=True, on_change=lambda value: setattr(music, "enabled", value)))
        add(ff.Button(text="Quit", on_click=self.app.quit))

    def begin(self) -> None:
        self.rink, self.score, self.menu.enabled, self.resume.enabled = Rink(), [0, 0], False, True
        self.serve(-1, "Ready?")

    def serve(self, side: float, news: str) -> None:
        self.rink.puck[0], self.rink.velocity[0] = 0, 0.32 * side + 1j * self.rng.uniform(-0.2, 0.2)
        self.wait, self.held, self.news = 1.0, 0.0, news

    def update(self) -> None:
        if self.resume.enabled and (self.input.was_pressed("escape") or self.input.was_pressed("gamepad_start")):
            self.menu.enabled, self.menu.title, self.menu.text = not self.menu.enabled, "Paused", ""
        if not self.menu.enabled and self.brain.state is not ff.ModelState.LOADING and self.time.delta:
            self.play(min(self.time.delta, 0.05))
        for name, (place,) in zip(("puck", "you", "network"), (self.rink.puck, *self.rink.mallets), strict=True):
            self.pieces[name].position = (place.real, 0, place.imag)

    def steer(self, seconds: float) -> Any:
        """The velocity of your mallet, by whichever of the mouse, the keys and the stick you used last."""
        push = complex(*self.input.stick()) + complex(self.input.axis("left", "right"), self.input.axis("up", "down"))
        self.uses_mouse = not push and (self.uses_mouse or any(self.input.mouse_delta))
        if not self.uses_mouse:
            return 2.8 * limit(push, 1)
        near, far = self.camera.screen_to_world([self.input.mouse_position] * 2, (1, 2))
        x, _, z = near + (far - near) * (near[1] - 0.05) / max(near[1] - far[1], 0.01)
        return limit((complex(x, z) - self.rink.mallets[0, 0]) / max(seconds, 0.03), 7)

    def play(self, seconds: float) -> None:
        rink, side = self.rink, np.sign(self.rink.puck[0].real)
        self.brain.get_input().data[...] = rink.view()
        wish = 0 if self.brain.output_frame is None else complex(*self.brain.get_output().data[0])
        moves = np.array([[self.steer(seconds)], [limit(wish, 1) * (0.7 + 0.55 * self.level.value)]])
        self.wait, steps = self.wait - seconds, int(seconds * 150) + 1
        served = rink.puck, rink.velocity
        hit, wall = np.max([rink.step(moves, seconds / steps) for _ in range(steps)], 0)[:, 0]
        if self.wait > 0:
            rink.puck, rink.velocity = served
            return
        puck = rink.puck[0]
        self.held = self.held + seconds if np.sign(puck.real) == side else 0
        if abs(puck.real) > LENGTH + PUCK:
            winner = int(puck.real < 0)
            self.score[winner] += 1
            self.burst(("goal", "miss")[winner], 5, 120, (BLUE, PINK)[winner])
            self.serve(side, ("Goal!", "It scores")[winner])
            if self.score[winner] == WINNING_SCORE:
                self.menu.title = ("You win!", "The network wins")[winner]
                self.menu.text = "{} to {}".format(*self.score)
                self.menu.enabled, self.resume.enabled = True, False
        elif self.held > SHOT_SECONDS:  # Nobody may keep the puck.
            self.serve(-side, "Too slow")
        elif hit > 0.3:
            self.burst("hit", hit, 14, BLUE if puck.real < 0 else PINK)
        elif wall > 0.3:
            self.burst("wall", wall / 2, 6, "white")

    def burst(self, sound: str, force: float, count: int, color: str) -> None:
        puck = self.rink.puck[0]
        self.sounds[sound].play(volume=min(1, 0.2 + force / 4), pan=puck.real / LENGTH / 2)
        flight = (0.3 + force / 8) * self.rng.normal(size=(count, 2)).view(complex)[:, 0]
        self.sparks.append((self.time.elapsed, puck, flight, color))

    def on_render(self) -> None:
        draw, (width, height), now = self.app.draw, self.app.size, self.time.elapsed
        self.sparks = [each for each in self.sparks if now - each[0] < 0.5]
        for start, place, flight, color in self.sparks:
            at, size = place + flight * (now - start) ** 0.7, height / 45 * (0.5 - now + start)
            pixels = self.camera.world_to_screen(np.stack([at.real, 0 * at.real + 0.05, at.imag], 1))
            draw.rects(np.c_[pixels - size / 2, np.full((len(at), 2), size)], color)
        unit = min(max(height / 54, 4), 20)

        def text(words: object, x: float, y: float, size: float, color: str) -> None:
            place = width / 2 + x * unit, y * unit
            draw.text(str(words), place, size=round(size * unit), color=color, align="center")

        for name, goals, x, color in zip(("YOU", "NETWORK"), self.score, (-1, 1), (BLUE, PINK), strict=True):
            text(goals, 4 * x, 0.6, 5.6, color)
            text(name, 14 * x, 3, 1.8, color)
        text(":", 0, 0.6, 5, "#66739a")
        if not self.menu.enabled:
            text(self.news if self.wait > 0 else "", 0, height / unit / 2 - 13, 5, "white")
            text("Move with the mouse, the arrows or a gamepad. Esc pauses.", 0, height / unit - 3, 1.6, "#8794b8")


def setup(app: ff.App) -> None:
    eye = app.scene.create_object("camera", position=(0, 3.7, 2.5))
    eye.transform.look_at((0, 0, 0))
    camera = eye.add_component(ff.Camera(layers=["pieces"]))
    eye.add_component(Backdrop(camera=camera))
    lamp = app.scene.create_object("lamp", position=(-1.5, 4, 1))
    lamp.transform.look_at((0, 0, 0))
    lamp.add_component(ff.Light(color=(0.6, 0.6, 0.6), ambient=(0.5, 0.5, 0.5)))
    add = app.scene.create_object("opponent").add_component
    view = ff.InputPlaceholder(tensor_shape=(1, 6))
    brain = add(ff.MLComponent(HOCKEY / "opponent.onnx", placeholders=[view], budget=ff.Budget(ms=2), auto_run=True))
    add(Hockey(camera=camera, brain=brain))


if __name__ == "__main__":
    with ff.App(size=(768, 432), title="Air hockey") as app:
        setup(app)
        app.run()
