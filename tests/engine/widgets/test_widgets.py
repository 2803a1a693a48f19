"""Widgets, driven by injected input."""

from collections import namedtuple
from typing import Literal

import numpy as np
import pytest

from framefit.engine import Button, Component, Inspector, Menu, Slider, Toggle, load_scene
from framefit.engine.core.gamepads import GAMEPAD_BUTTONS
from framefit.engine.core.input import KEYS, MOUSE_BUTTONS
from framefit.engine.rendering.color import Color
from framefit.engine.widgets.base import Widget
from framefit.inference import InputError


class Game(Component):
    def awake(self):
        self.seen = set()

    def update(self):
        for ask in self.input.is_held, self.input.was_pressed, self.input.was_released:
            self.seen |= set(filter(ask, KEYS + MOUSE_BUTTONS + GAMEPAD_BUTTONS))
            self.seen |= {name for name in GAMEPAD_BUTTONS if ask(name, 0)}


class Tuned(Component):
    speed: float = 2
    count: int = 4
    is_on: bool = False
    mode: Literal["walk", "run", "fly"] = "walk"
    offset: tuple[float, float] = (1, 1)
    color: Color = "red"
    friend: Component | None = None


@pytest.fixture
def game(app):
    app.size = (400, 640)
    return app.scene.create_object().add_component(Game())


@pytest.fixture
def menu(app, game):
    add, heard = app.scene.create_object().add_component, []
    card, button = add(Menu(title="Menu")), add(Button(text="Play", on_click=lambda: heard.append("play")))
    slider = add(Slider(minimum=1, maximum=9, step=2, value=3, on_change=heard.append))
    toggle = add(Toggle(on_change=heard.append))
    app.run(2)
    return card, button, slider, toggle, heard


def tap(app, *names):
    for name in names:
        app.input.press(name), app.input.release(name)
        app.step()


def point(app, widget, share=0.5):
    left, top, width, height = widget.rect
    app.input.move_mouse(left + share * width, top + height / 2)


def click(app, widget, share=0.5):
    point(app, widget, share)
    tap(app, "mouse_left")


def test_the_mouse_works_them_and_the_game_does_not_see_it(app, game, menu):
    card, button, slider, toggle, heard = menu
    click(app, button)
    assert button.was_clicked
    click(app, toggle), click(app, card, 0.01)
    for widget in slider, button:  # A drag goes on outside the slider, and a button is not clicked from outside.
        point(app, widget), app.input.press("mouse_left"), app.step()
        app.input.move_mouse(399, 0), app.step()
        app.input.release("mouse_left"), app.step()
    assert heard == ["play", True, 5, 9] and type(slider.value) is int and not game.seen
    tap(app, "mouse_left")
    assert game.seen == {"mouse_left"}


@pytest.mark.parametrize(("prefix", "accept"), [("", "enter"), ("gamepad_", "gamepad_a")])
def test_keys_and_gamepads_work_a_menu_until_it_is_hidden(app, game, menu, prefix, accept):
    tap(app, accept, *(prefix + name for name in ("down", "left", "left", "down", "right", "right")), accept)
    tap(app, prefix + "down", accept)
    assert menu[-1] == ["play", 1, True, False, "play"] and not game.seen
    menu[0].enabled = False
    tap(app, accept)
    assert game.seen == {accept} and menu[1].rect is None


def test_a_held_stick_moves_once_and_then_repeats(app, menu):
    menu[2].focus()
    app.input.move_stick("left", 1, 0)
    app.run(15)
    assert menu[-1] == [5]
    app.run(20)
    assert menu[-1] == [5, 7, 9]


def test_a_lone_widget_leaves_the_keys_to_the_game_until_tab(app, game, tmp_path):
    (tmp_path / "s.toml").write_text("version = 1\nobjects.a.Slider = {position = [1, 0], step = 0.1}")
    slider = load_scene(app, tmp_path / "s.toml")["a"].get_component(Slider)
    app.run(2)
    tap(app, "left", "tab", "right", "right", "right", "escape", "space")
    assert slider.value == 0.3 and game.seen == {"left", "space"} and slider.rect[:2] == (128, 12)


def test_a_tall_menu_scrolls_to_the_focus_and_with_the_wheel(app, menu):
    card, button, _, toggle, _ = menu
    app.size = (400, 190)
    app.run(3)
    assert button.rect and not toggle.rect
    tap(app, "up"), app.step()
    assert toggle.rect and not button.rect
    point(app, card, 0.01), app.input.scroll(0, 5), app.run(2)
    assert button.rect


def test_a_rounded_rectangle_covers_its_area_once(app):
    class Shape(Component):
        def on_render(self):
            self.app.draw.rect((4, 4, 50, 40), (1, 1, 1, 0.5), radius=12)

    app.scene.create_object().add_component(Shape())
    cover = app.capture_frame()[..., 0] / 127.5
    assert cover.sum() == pytest.approx(50 * 40 - (4 - np.pi) * 144, rel=0.006) and cover.max() < 1.01
    assert cover[5, 5] == cover[42, 52] == 0


def test_the_inspector_edits_fields_and_follows_them(app, game, monkeypatch):
    add = app.scene.create_object().add_component
    tuned = add(Tuned())
    inspector = add(Inspector(target=tuned, ranges={"speed": (-5, 5)}))
    app.run(2)
    rows = {row.text: row for row in app.scene.find_components(Widget)}
    assert list(rows) == ["speed", "count", "is on", "mode", "offset 1", "offset 2", "color"]
    for name in "speed", "count", "is on", "mode", "offset 2":
        click(app, rows[name], 0.99)
    assert (tuned.speed, tuned.count, tuned.is_on, tuned.mode, tuned.offset) == (5, 12, True, "fly", (1, 3))
    for typed, kept in ("dish", "red"), ("", "red"), ("gold", "gold"):
        click(app, rows["color"]), tap(app, *["backspace"] * 3, "w")
        app.input.type_text(typed), tap(app, "enter")
        assert tuned.color == kept and ("not a colour" in app.scene.find_component(Menu).text) == (typed != kept)
    tuned.speed, tuned.count = 70, float("nan")
    app.step()
    assert rows["speed"].value == tuned.speed == 70 and not rows["count"].enabled and not game.seen

    monkeypatch.setattr(Tuned, "__annotations__", {"speed": float})  # As when its script is reloaded.
    app.run(2)
    assert len(app.scene.find_components(Widget)) == 1
    inspector.destroy(), app.run(2)
    assert not app.scene.find_components(Widget)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Slider(minimum=2), "minimum below its maximum"),
        (lambda: Slider(value="3"), "value is a finite number"),
        (lambda: Button(on_click="go"), "is a function"),
        (lambda: Button(position=(200, 40)), "in fractions"),
        (lambda: Menu(width=0.3), "width is from 80"),
        (lambda: Inspector(target=Tuned), "is a component"),
        (lambda: Inspector(target=Tuned(), ranges={"sped": (0, 1)}), "Did you mean 'speed'"),
        (lambda: Inspector(target=Tuned(), ranges={"speed": 5}), "least, most"),
    ],
)
def test_mistakes(app, make, message):
    with pytest.raises(InputError, match=message):
        app.scene.create_object().add_component(make())
        app.step()


def test_a_touchpads_small_steps_add_up_to_scroll_a_menu(app, menu):
    card, button, *_ = menu
    app.size = (400, 190)
    app.run(3)
    point(app, card, 0.01)
    for _ in range(5):
        app.input.scroll(0, -0.25), app.step()
    assert not button.rect


def test_a_drag_in_the_inspector_outlasts_a_field_that_comes_and_goes(app, game):
    add = app.scene.create_object().add_component
    add(Inspector(target=(tuned := add(Tuned(friend=game)))))
    app.run(2)
    speed = app.scene.find_component(Slider)
    point(app, speed), app.input.press("mouse_left")
    for tuned.friend in None, game, None:
        app.step()
    app.input.move_mouse(399, 0), app.step()
    assert tuned.speed == 6


def test_the_inspector_keeps_a_named_tuple_what_it_is(app, game):
    add = app.scene.create_object().add_component
    add(Inspector(target=(tuned := add(Tuned(offset=namedtuple("Offset", "x y")(1, 1))))))
    app.run(2)
    click(app, next(row for row in app.scene.find_components(Slider) if row.text == "offset 2"), 0.99)
    assert tuned.offset.y == 3


@pytest.mark.parametrize("destroys", [False, True])
def test_a_callback_that_hides_its_menu_and_waits_goes_on_until_the_menu_is_destroyed(app, game, menu, destroys):
    card, button, _, _, heard = menu

    async def play():
        card.scene_object.enabled = False
        try:
            await game.wait_frames(3)
            heard.append("begun")
        finally:
            heard.append("ended")

    button.on_click = play
    tap(app, "enter")
    if destroys:
        card.scene_object.destroy()
    app.run(4)
    assert heard == (["ended"] if destroys else ["begun", "ended"])


def test_escape_and_the_pointer_reach_the_game_from_under_a_menu(app, game, menu):
    point(app, menu[1])
    tap(app, "escape", "gamepad_b", "gamepad_start")
    assert game.seen == {"escape", "gamepad_b", "gamepad_start"} and menu[1].rect.holds(*app.input.mouse_position)


@pytest.fixture
def drawn_lines(app, monkeypatch):
    """Runs a frame, and gives each line of text in it as (words, left, right, top)."""
    lines, draw = [], app.draw.text

    def record(text, position, *, size, align, **others):
        width = app.draw.text_width(text, size)
        left = position[0] - width * {"left": 0, "center": 0.5, "right": 1}[align]
        lines.extend([(text, left, left + width, position[1])] * bool(text))
        draw(text, position, size=size, align=align, **others)

    def run():
        lines.clear()
        app.step()
        return lines

    monkeypatch.setattr(app.draw, "text", record)
    return run


@pytest.mark.parametrize("text", ["Click a column, or choose one with the arrow keys.\nEscape pauses.", "iW" * 60])
def test_a_menus_text_is_shown_whole_above_its_rows(menu, drawn_lines, text):
    card, button, *_ = menu
    card.title, card.text = "", text
    words, lefts, rights, tops = zip(*(line for line in drawn_lines() if line[3] < button.rect.top), strict=True)
    assert "".join(words).replace(" ", "") == "".join(text.split()) and len(words) > 2
    assert card.rect.left < min(lefts) and max(rights) < card.rect.left + card.rect.width
    assert card.rect.top < tops[0] and min(np.diff(tops)) >= 14 and tops[-1] + 14 < button.rect.top
    assert words[-1] == "Escape pauses." or "\n" not in text


@pytest.mark.parametrize("piece", ["word ", "line\n", "x"])
def test_a_text_too_long_for_the_window_is_cut_short_and_leaves_room_for_a_row(app, menu, drawn_lines, piece):
    card, button, *_ = menu
    card.text = piece * 200_000
    assert [line[0] for line in drawn_lines() if line[3] < button.rect.top][-1].endswith("…")
    assert card.rect.top >= 0 and card.rect.top + card.rect.height <= app.size[1]


def test_the_inspector_shows_the_whole_of_a_refusal_and_keeps_the_button_that_ends_typing(app, game, drawn_lines):
    add = app.scene.create_object().add_component
    add(Inspector(target=add(Tuned())))
    app.run(2)
    row = app.scene.find_components(Widget)[-1]
    click(app, row), app.input.type_text("dish"), tap(app, "enter")
    refusal = app.scene.find_component(Menu).text
    assert len(refusal) > 50 and refusal in " ".join(line[0] for line in drawn_lines())
    click(app, row), tap(app, "gamepad_b")
    assert not row.has_focus and not game.seen


@pytest.mark.parametrize(("frames", "left"), [(1, 25), (20, 25), (24, 24), (60, 17)])
def test_a_held_backspace_erases_once_and_then_repeats(app, game, frames, left):
    class Named(Component):
        name: str = "abcdefghijklmnopqrstuvwxyz"

    add = app.scene.create_object().add_component
    add(Inspector(target=(named := add(Named()))))
    app.run(2)
    click(app, app.scene.find_component(Widget))
    app.input.press("backspace"), app.run(frames), app.input.release("backspace"), app.run(30), tap(app, "enter")
    assert named.name == Named.name[:left] and not game.seen
