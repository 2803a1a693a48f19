"""Thousands of fish, steered by a model that is written here. Their state never leaves the GPU."""

import numpy as np

from framefit.demos.hud import Keys, labels, unit
from framefit.engine import App, Camera, Component, InstanceRenderer, Mesh
from framefit.inference import Backend, FunctionalGraph, InputError, Model, Tensor, Worker
from framefit.inference import functional as F

COLUMNS = "x y dx dy r g b"  # Of a fish's row. The tank goes from -1 to 1 in y.
ROWS, CELLS = 18, 32  # Of the grid through which fish sense each other.
SPEED = 0.42
SAMPLE = 1000  # So many fish are enough to show where the rest are, and so many random numbers to stir them all.
SHOAL = 500  # A click adds or takes away so many fish.


def steering(count: int) -> Model:
    """One step of time for up to `count` fish. They mark a coarse grid and read it back, to save trying every pair."""
    graph = FunctionalGraph()
    fish = graph.add_input("fish", ("count", 7))
    seconds, aligning, pull, before, pointer, tank = F.split(graph.add_input("controls", (8,)), [1, 1, 1, 1, 2, 2])
    rows = F.arange(fish.size(0))
    noise, is_new = F.randn(min(count, SAMPLE), 2, seed=1)[rows % min(count, SAMPLE)], (rows >= before)[:, None]
    place = F.where(is_new, pointer + 0.03 * noise, fish[:, 0:2])  # The rows that were added hatch at the pointer.
    velocity = F.where(is_new, 2 * SPEED * noise, fish[:, 2:4])

    where = place / tank
    chosen = F.arange(SAMPLE) * fish.size(0) // SAMPLE
    some, heading = where[chosen], velocity[chosen]
    across = F.relu(1 - abs((some[:, :1] - F.linspace(-1, 1, CELLS)) * (CELLS / 4)))
    down = F.relu(1 - abs((some[:, 1:] - F.linspace(-1, 1, ROWS)) * (ROWS / 4)))
    marks = F.cat([down, down * heading[:, :1], down * heading[:, 1:]], 1)
    grid = (marks.T @ across).reshape(1, 3, ROWS, CELLS) * (ROWS * CELLS / 4 / SAMPLE)
    slope = np.array([[[[0, 0, 0], [-1, 0, 1], [0, 0, 0]]], [[[0, -1, 0], [0, 0, 0], [0, 1, 0]]]], np.float32)
    grid = F.cat([grid, F.conv2d(grid[:, :1], slope, padding=1)], 1)
    sensed = F.grid_sample(grid, where[None, None], padding_mode="border", align_corners=True)[0, :, 0].T
    crowd, flow, uphill = F.split(sensed, [1, 2, 2], 1)

    to_pointer = pointer - place
    distance = F.norm(to_pointer, dim=1, keepdim=True) + 0.05
    force = (
        3.0 * aligning * (flow / (crowd + 0.01) - velocity)  # Swim as the neighbours do.
        + 0.5 * F.clamp(1 - crowd / 1.8, -2, 1) * uphill / (crowd + 0.5)  # Join them, unless there is no room.
        + F.where(pull > 0, 1.6, -6 * F.exp(-12 * distance * distance)) * abs(pull) * to_pointer / distance
        - 9.0 * (place - F.clamp(place, 0.3 - tank, tank - 0.3))  # Turn before the glass.
        + 1.5 * noise
    )
    velocity = velocity + force * seconds
    speed = F.norm(velocity, dim=1, keepdim=True) + 1e-6
    velocity = velocity * (1 + (SPEED / speed - 1) * 4 * seconds)
    color = 0.62 + 0.42 * (velocity / speed) @ np.array([[1, -0.2, -0.7], [0.1, 0.9, -0.6]], np.float32)
    return graph.compile(F.cat([place + velocity * seconds, velocity, color], 1), name="steering")


class Swarm(Component):
    count: int = 3000
    most: int = 10_000  # Clicking stops here, or at a first count that is larger.
    aligning: bool = True
    backend: Backend | str = "auto"
    providers: tuple[str, ...] | None = None

    def awake(self) -> None:
        if self.count < 1:
            raise InputError(f"A swarm has at least one fish, not {self.count}.")
        self.most = max(self.most, self.count)
        self.worker = Worker(steering(self.most), self.backend, providers=self.providers)
        # One plan and one tensor have room for the most, so a crowd that changes compiles and allocates nothing.
        self.worker.prepare_for_input({"fish": (self.most, 7)}, up_to=True)
        self.fish = Tensor.zeros((self.most, 7), backend=self.worker.backend).reshape((self.count, 7))
        self._rng = np.random.default_rng(0)
        self._scatter()

        dart = Mesh([[(0, 0, -0.017), (-0.0065, 0, 0.011), (0.0065, 0, 0.011)]])
        self.scene_object.add_component(InstanceRenderer(mesh=dart, tensor=self.fish, columns=COLUMNS, lit=False))

    def _scatter(self) -> None:
        limits = np.array([self.app.size[0] / self.app.size[1], 1, SPEED, SPEED, 0, 0, 0])
        self.fish.upload(self._rng.uniform(-limits, limits, self.fish.shape).astype(np.float32))

    def update(self) -> None:
        if self.input.was_pressed("space"):
            self._scatter()
        self.aligning ^= self.input.was_pressed("a")
        (width, height), (x, y) = self.app.size, self.input.mouse_position
        pull = self.input.is_held("mouse_left") - self.input.is_held("mouse_right")
        pointer = (2 * x - width) / height, 1 - 2 * y / height
        clicks = self.input.was_pressed("mouse_left") - self.input.was_pressed("mouse_right")
        if self.count + SHOAL * clicks > 0:
            self.count += SHOAL * clicks
        before, self.count = self.fish.shape[0], min(max(1, self.count), self.most)
        controls = [min(self.time.delta, 0.05), self.aligning, pull, before, *pointer, width / height, 1]
        self.worker.schedule({"fish": self.fish.reshape((self.count, 7)), "controls": np.array(controls, np.float32)})
        self.worker.copy_output(into=self.fish)

    def on_render(self) -> None:
        step = unit(self.app)
        about = [f"{self.count:,} fish on the {self.worker.backend.name}", "A: swim together"]
        labels(self.app, about, self.app.size[0] - 10 * step, 10 * step, align=1, chosen=1 if self.aligning else None)

    def on_destroy(self) -> None:
        self.worker.dispose()


def setup(app: App, backend: Backend | str = "auto", providers: tuple[str, ...] | None = None) -> None:
    eye = app.scene.create_object("camera", position=(0, 0, 1))
    eye.add_component(Camera(orthographic_size=1, background="#081226"))
    tank = app.scene.create_object("tank")
    tank.add_component(Swarm(backend=backend, providers=providers))
    tank.add_component(Keys(hints=["Left button: add and lure", "Right: remove and scare", "Space: scatter"]))
