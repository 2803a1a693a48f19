"""What test_windows.py does in a real window. Each session has a process of its own: `SESSION WINDOW`."""

import ctypes
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ImageGrab

from framefit.assets import MODELS
from framefit.engine import App, Component, InputPlaceholder, MLComponent
from framefit.engine.core.input import KEYS, MOUSE_BUTTONS
from framefit.inference import FramefitWarning, StateError, Tensor

RED, GREEN, BLUE = [255, 0, 0], [0, 255, 0], [0, 0, 255]


class Marks(Component):
    """Blue, with a red square in the bottom right corner and a green one under the pointer."""

    def on_render(self):
        (width, height), (x, y) = self.app.size, self.input.mouse_position
        self.app.draw.rect((0, 0, width, height), "blue")
        self.app.draw.rect((width - 10, height - 10, 10, 10), "red")
        self.app.draw.rect((x - 4, y - 4, 8, 8), "lime")


class Listener(Component):
    def awake(self):
        self.downs, self.ups, self.files, self.text = [], [], [], ""
        self.wheel, self.moved, self.clicks = np.zeros(2), np.zeros(2), []

    def update(self):
        self.downs += filter(self.input.was_pressed, KEYS + MOUSE_BUTTONS)
        self.ups += filter(self.input.was_released, KEYS + MOUSE_BUTTONS)
        self.clicks += [self.input.mouse_position] * self.input.was_pressed("mouse_left")
        self.files += self.input.dropped_files
        self.text += self.input.text
        self.wheel += self.input.mouse_wheel
        self.moved += self.input.mouse_delta


def xdotool(*words):
    return subprocess.run(["xdotool", *map(str, words)], check=True, capture_output=True, text=True, timeout=30).stdout


class Player:
    def __init__(self, app):
        self.app = app
        self.heard = app.scene.create_object().add_component(Listener())
        app.scene.create_object().add_component(Marks())
        app.run(2)
        self.window = xdotool("search", "--sync", "--onlyvisible", "--class", ".+").split()[-1]
        xdotool("windowfocus", "--sync", self.window)
        app.run(5)

    def until(self, condition):
        deadline = time.monotonic() + 20
        while self.app.run(1) or not condition():
            assert time.monotonic() < deadline, (self.app.size, self.heard.downs, self.heard.text, self.heard.wheel)

    def point_at(self, x, y):
        xdotool("mousemove", "--window", self.window, x, y)
        self.until(lambda: self.app.input.mouse_position == (x, y))

    def screen(self):
        """What the X server shows in the window."""
        place = dict(line.split("=") for line in xdotool("getwindowgeometry", "--shell", self.window).split())
        left, top, width, height = (int(place[name]) for name in ("X", "Y", "WIDTH", "HEIGHT"))
        return np.asarray(ImageGrab.grab(xdisplay=""))[top : top + height, left : left + width]

    def check_picture(self, size):
        self.until(lambda: self.app.size == size)
        xdotool("windowmove", self.window, 0, 0)  # There is no window manager to keep it on the screen.
        self.point_at(size[0] - 40, 30)
        self.until(lambda: np.array_equal(self.app.capture_frame(), self.screen()))
        screen = self.screen()
        assert screen.shape == (size[1], size[0], 3)
        seen = [screen[y, x].tolist() for x, y in ((0, 0), (-1, -1), (-10, -10), (-11, -11), (-40, 30))]
        assert seen == [BLUE, RED, RED, BLUE, GREEN], seen


def events(kind):
    with App(kind, (320, 180)) as app:
        player = Player(app)
        heard = player.heard
        player.point_at(100, 130)
        heard.moved[:] = 0
        player.point_at(130, 110)
        assert heard.moved.tolist() == [30, -20]

        keys = {"a": "a", "7": "7", "Return": "enter", "space": "space", "equal": "equals", "grave": "grave"}
        keys |= {"Left": "left", "Prior": "page_up", "bracketright": "right_bracket", "Control_L": "left_control"}
        keys |= {"KP_Add": "keypad_plus", "F7": "f7", "Escape": "escape"}
        xdotool("key", *keys, "click", 1, "click", 2, "click", 3)
        expected = sorted([*keys.values(), *MOUSE_BUTTONS])
        player.until(lambda: sorted(heard.ups) == expected)
        assert (sorted(heard.downs), heard.text) == (expected, "a7 =`]+")

        # Both clicks come between two frames, and each is seen where it was made.
        heard.clicks.clear()
        go = "mousemove", "--window", player.window
        xdotool(*go, 20, 30, "click", 1, *go, 200, 90, "click", 1, *go, 300, 170)
        player.until(lambda: app.input.mouse_position == (300, 170))
        assert heard.clicks == [(20, 30), (200, 90)], heard.clicks

        xdotool("keydown", "Shift_L", "key", "b")
        player.until(lambda: heard.text.endswith("B"))
        assert app.input.is_held("left_shift")
        xdotool("keyup", "Shift_L")
        player.until(lambda: not app.input.is_held("left_shift"))

        xdotool("click", 4, "click", 4, "click", 4, "click", 5, "click", 7)  # Up thrice, down, and right.
        player.until(lambda: heard.wheel.tolist() == [1, 2])

        drop(kind, app, "/some where/café.png")
        player.until(lambda: heard.files == [Path("/some where/café.png")])


def drop(kind, app, path):
    """xdotool cannot drag a file, so this enters where the toolkit would."""
    if kind == "pygame":
        import pygame

        pygame.event.post(pygame.event.Event(pygame.DROPFILE, file=path))
    else:
        import glfw

        glfw.set_drop_callback(app._window._window, None)(app._window._window, 1, [path.encode()])


def sizes(kind):
    with App(kind, (320, 180)) as app:
        player, tensor = Player(app), Tensor([1, 2], "gpu")
        player.check_picture((320, 180))
        xdotool("windowsize", player.window, 480, 300)
        player.check_picture((480, 300))
        app.size = (200, 260)
        player.check_picture((200, 260))
        xdotool("key", "F11")
        player.check_picture((1280, 800))
        assert app.fullscreen
        app.fullscreen = False
        player.check_picture((200, 260))
        assert tensor.numpy().tolist() == [1, 2]


def dense_screen(kind):
    with desktop_dpi(192), App(kind, (320, 180)) as app:
        density = {"glfw": 2, "pygame": 1}[kind]
        player = Player(app)
        assert app.density == density
        player.check_picture((320 * density, 180 * density))
        app.size = (500, 300)
        player.check_picture((500, 300))


@contextmanager
def desktop_dpi(dots):
    """What an X11 desktop sets for a dense screen."""
    x11 = ctypes.CDLL("libX11.so.6")
    x11.XOpenDisplay.restype, x11.XDefaultRootWindow.restype = ctypes.c_void_p, ctypes.c_ulong
    display = ctypes.c_void_p(x11.XOpenDisplay(None))
    root, resources, string = map(ctypes.c_ulong, (x11.XDefaultRootWindow(display), 23, 31))
    text = f"Xft.dpi: {dots}\n".encode()
    x11.XChangeProperty(display, root, resources, string, 8, 0, text, len(text))
    x11.XSync(display, False)
    try:
        yield
    finally:
        x11.XDeleteProperty(display, root, resources)
        x11.XCloseDisplay(display)


def points(kind):
    """On macOS and Wayland, GLFW counts the window and the pointer in points, which here are made two pixels each."""
    import glfw

    get_size, set_size, on_move = glfw.get_window_size, glfw.set_window_size, glfw.set_cursor_pos_callback
    glfw.get_window_size = lambda window: [side // 2 for side in get_size(window)]
    glfw.set_window_size = lambda window, width, height: set_size(window, 2 * width, 2 * height)
    glfw.set_cursor_pos_callback = lambda window, call: on_move(window, lambda _, x, y: call(_, x / 2, y / 2))
    with App(kind, (320, 180)) as app:
        app.size = (500, 300)
        Player(app).check_picture((500, 300))


def overlay_and_errors(kind):
    class Broken(Component):
        def update(self):
            raise KeyError("speed")

    with App(kind, (640, 480), on_error="show") as app:
        player = Player(app)
        for mode, inside, outside in ("compact", (12, 12), (150, 400)), ("full", (150, 505), (400, 600)):
            xdotool("key", "F3")
            player.until(lambda: app.overlay.mode == mode and player.screen()[inside].tolist() == [13, 18, 32])  # noqa: B023
            assert player.screen()[outside].tolist() == BLUE
        player.point_at(499, 100)
        before = app.time.frame
        xdotool("click", 1)
        player.until(lambda: app.overlay.picked_frame)
        assert before <= app.overlay.picked_frame < app.time.frame
        assert "mouse_left" not in player.heard.downs

        app.scene.create_object().add_component(Broken())
        player.until(lambda: player.screen()[465, 11].tolist() == [255, 128, 149])


def reopening(kind):
    early = Tensor([1], "gpu")
    for vsync in (False, True):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FramefitWarning)
            app = App(kind, (320, 180), vsync=vsync, fullscreen=vsync)
        with app:
            assert (app.vsync or any("refused vsync" in str(each.message) for each in caught)) == vsync
            ml = MLComponent(MODELS / "brushwork.onnx", placeholders=[InputPlaceholder("image", (8, 8, 3))])
            app.scene.create_object().add_component(ml).wait_on_loading()
            ml.run_immediate(True)
            assert ml.get_output().data.any()
            Player(app).check_picture((1280, 800) if vsync else (320, 180))
            try:
                early.numpy()
            except StateError as error:
                assert "Open the window first" in str(error)
            else:
                raise AssertionError("A tensor of another context was read.")
    assert early.numpy().tolist() == [1]


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
    print("done")
