import numpy as np
import pytest

from framefit.demos import digits


def arc(x, y, radius, start, end):
    angles = np.radians(np.linspace(start, end, 9))
    return [*zip(x + radius * np.cos(angles), y - radius * np.sin(angles), strict=True)]


# Of arcs and lines, which is not how the training digits are made.
STROKES = [
    [[(x, 2 * y) for x, y in arc(30, 25, 25, 90, 450)]],
    [[(30, 0), (30, 100)]],
    [[*arc(30, 27, 27, 160, -40), (0, 100), (62, 100)]],
    [[*arc(28, 24, 24, 150, -90), *arc(28, 74, 26, 90, -150)]],
    [[(15, 0), (0, 58), (65, 58)], [(48, 10), (48, 100)]],
    [[(58, 0), (12, 0), *arc(28, 70, 30, 125, -150)]],
    [[(48, 0), (20, 22), *arc(28, 73, 27, 180, 520)]],
    [[(0, 0), (60, 0), (20, 100)]],
    [arc(30, 23, 23, -90, 270), arc(30, 73, 27, 90, 450)],
    [[*arc(28, 26, 26, 0, 360), (52, 100)]],
]


@pytest.fixture
def reader(app):
    app.size = 864, 486
    digits.setup(app)
    (found,) = app.scene.find_components(digits.DigitReader)
    found.ml.wait_on_loading()
    return found


def draw(app, strokes, corner=(440, 70), scale=3.0, slant=0.0):
    for stroke in strokes:
        for index, (x, y) in enumerate(stroke):
            app.input.move_mouse(corner[0] + scale * (x + slant * (50 - y)), corner[1] + scale * y)
            if index == 0:
                app.input.press("mouse_left")
            app.step()
        app.input.release("mouse_left")
        app.step()
    for _ in range(3):
        app.step()


@pytest.mark.parametrize(
    "hand", [{}, {"corner": (670, 380), "scale": 0.4}, {"slant": 0.35}], ids=["plain", "small in a corner", "slanted"]
)
def test_each_digit_is_read(reader, app, clock, hand):
    app.overlay.visible, app.time.max_delta, read = False, 2, []
    for strokes in STROKES:
        draw(app, strokes, **hand)
        read.append(int(reader.probabilities.argmax()))
        clock.seconds += 2  # A pause begins a new digit.
    assert read == list(range(10))


def test_undo_and_clear(reader, app):
    draw(app, STROKES[4][::-1])
    assert reader.probabilities.argmax() == 4
    assert app.capture_frame()[200, 584].max() < 60
    app.input.press("backspace")
    app.run(4)
    assert reader.probabilities.argmax() == 1
    app.input.press("space")
    app.run(4)
    assert not reader.probabilities.any()
    assert app.capture_frame()[150, 584].min() > 200


def test_a_click_is_a_dot_and_one_beside_the_pad_is_nothing(reader, app):
    draw(app, [[(0, 0)]], corner=(100, 200))
    assert reader.strokes == []
    draw(app, [[(0, 0)]])
    assert reader.probabilities.sum() == pytest.approx(1)


def test_a_result_that_is_late_does_not_stall_the_frame_or_outlive_a_clear(reader, app, slow_fences):
    draw(app, STROKES[7])
    assert not reader.probabilities.any()
    app.input.press("space")
    app.step()
    slow_fences.open = True
    app.run(4)
    assert not reader.probabilities.any()
