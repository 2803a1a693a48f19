"""Gamepads, injected and through SDL's virtual joystick."""

import pytest

from framefit.inference import InputError
from support import run_python

VIRTUAL = """
import ctypes, sys
from framefit.engine import App
from framefit.engine.core.sdl import load_sdl

sdl = load_sdl()
sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
for _ in range(2):
    with App(sys.argv[1], (64, 48)) as app:
        keys = app.input
        app.step()
        plugged = [sdl.SDL_JoystickAttachVirtual(1, 6, 15, 0) for _ in range(2)]
        first, second = (ctypes.c_void_p(sdl.SDL_JoystickOpen(index)) for index in plugged)
        app.step()
        assert list(keys.gamepads) == [0, 1]
        for button, name in (0, "a"), (3, "y"), (6, "start"), (9, "left_shoulder"), (11, "up"), (14, "right"):
            sdl.SDL_JoystickSetVirtualButton(second, button, 1)
            app.step()
            assert keys.was_pressed(f"gamepad_{name}", 1) and not keys.is_held(f"gamepad_{name}", 0)
        for axis, value in (1, -32768), (2, 32767), (5, 32767):
            sdl.SDL_JoystickSetVirtualAxis(first, axis, value)
        app.step()
        assert (keys.stick("left"), keys.stick("right"), keys.trigger("right")) == ((0, -1), (1, 0), 1)
        sdl.SDL_JoystickDetachVirtual(plugged[0])
        app.step()
        assert list(keys.gamepads) == [1] and keys.stick() == (0, 0) and keys.was_released("gamepad_right_trigger")
        sdl.SDL_JoystickAttachVirtual(1, 6, 15, 0)
        app.step()
        assert list(keys.gamepads) == [0, 1] and keys.is_held("gamepad_a", 1)
"""


@pytest.mark.parametrize("window", ["pygame", "glfw"])
def test_plugging_in_and_out_beside_a_real_window(window, display, tmp_path):
    # With no window manager, nothing gives the window the focus.
    environment = display | {"SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS": "1"}
    assert run_python("-c", VIRTUAL, window, env=environment, cwd=tmp_path).stderr == ""


def test_a_button_is_held_while_any_gamepad_holds_it(app):
    keys = app.input
    keys.press("gamepad_a"), keys.press("gamepad_a", 1)
    app.step()
    keys.release("gamepad_a")
    app.step()
    assert keys.is_held("gamepad_a") and keys.was_released("gamepad_a", 0) and not keys.was_released("gamepad_a")
    keys.disconnect_gamepad(1)
    app.step()
    assert keys.was_released("gamepad_a") and keys.gamepads == {0: "Gamepad"}


@pytest.mark.parametrize(
    ("given", "read"), [((0.1, -0.15), (0, 0)), ((0.36, -0.48), (0.3, -0.4)), ((1, 1), (0.5**0.5, 0.5**0.5))]
)
def test_the_dead_zone_is_round(app, given, read):
    app.input.move_stick("right", *given, gamepad=2)
    app.input.move_stick("right", 0.05, 0)
    app.step()
    assert app.input.stick("right") == app.input.stick("right", 2) == pytest.approx(read)
    assert app.input.stick("left") == app.input.stick("right", 7) == (0, 0)


def test_a_trembling_trigger_is_pressed_once(app):
    presses = 0
    for amount in (0.3, 0.51, 0.49, 0.6):
        app.input.move_trigger("left", amount)
        app.step()
        presses += app.input.was_pressed("gamepad_left_trigger")
    assert presses == 1 and app.input.trigger("left") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda keys: keys.is_held("a", gamepad=0), "Did you mean 'gamepad_a'"),
        (lambda keys: keys.press("gamepad_strat"), "Did you mean 'gamepad_start'"),
        (lambda keys: keys.stick("middle"), "'left' or 'right'"),
        (lambda keys: keys.stick("left", -1), "from 0 up"),
        (lambda keys: keys.move_stick("left", 32767, 0), "from -1 to 1"),
        (lambda keys: setattr(keys, "dead_zone", 1), "dead_zone"),
    ],
)
def test_mistakes(app, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(app.input)
