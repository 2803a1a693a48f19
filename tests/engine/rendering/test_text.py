"""Letters beyond ASCII, and fonts of the user's choice."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pygame
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont, features

from framefit.engine import App, Component, ScreenText, load_scene
from framefit.inference import FramefitWarning, InputError

GREETING = "Grüße, señor, Ελλάδα, Привет"
BOLD = Path(pygame.__file__).with_name("freesansbold.ttf")


@pytest.fixture
def app(gpu):
    with App("headless", (1200, 64)) as app:
        yield app


def ink(app, text, **inputs):
    shown = ScreenText(text=text, position=(8 / 1200, 8 / 64), **{"size": 32} | inputs)
    app.scene.create_object().add_component(shown)
    frame = app.capture_frame()[..., 0]
    shown.enabled = False
    return frame


def by_pillow(text, size=32):
    picture = Image.new("L", (1200, 64))
    ImageDraw.Draw(picture).text((8, 8), text, 255, ImageFont.truetype(BOLD, size))
    return np.asarray(picture)


def shape_of(pixels):
    picture = Image.fromarray(pixels)
    return np.asarray(picture.crop(picture.getbbox()).resize((8, 8), Image.Resampling.BOX), float).ravel()


def test_the_default_font_gives_each_letter_its_own_shape(app):
    letters = sorted({letter for letter in GREETING if not letter.isascii()})
    drawn, true = (
        [shape_of(ink(app, each, size=40)) for each in letters],
        [shape_of(by_pillow(each, 40)) for each in letters],
    )
    likeness = np.corrcoef(drawn, true)[: len(letters), len(letters) :]
    assert likeness.argmax(axis=1).tolist() == list(range(len(letters)))


@pytest.mark.parametrize("size", [12, 20, 40])
@pytest.mark.parametrize(("plain", "accented"), ["nñ", "uü", "EÉ"])
def test_an_accented_letter_matches_the_plain_one_under_a_clear_accent(app, size, plain, accented):
    first, second = ink(app, plain, size=size), ink(app, accented, size=size)
    rows = np.flatnonzero(first.max(axis=1) > 100)
    assert np.flatnonzero(second.max(axis=1) > 100)[-1] == rows[-1]
    assert second[rows[0] :].sum() / first.sum() == pytest.approx(1, rel=0.3)
    assert second[: rows[0]].max() > 100


def test_accents_that_come_apart_from_their_letters_are_joined(app):
    assert_array_equal(ink(app, unicodedata.normalize("NFD", GREETING)), ink(app, GREETING))


def test_a_chosen_font_is_drawn_as_pillow_draws_it(app, tmp_path):
    shutil.copy(BOLD, tmp_path / "fétt 1.ttf")
    assert_array_equal(ink(app, "Ж", font=tmp_path / "fétt 1.ttf"), by_pillow("Ж"))
    width = ImageFont.truetype(BOLD, 32, layout_engine=ImageFont.Layout.BASIC).getlength(GREETING)
    assert app.draw.text_width(GREETING, 32, font=BOLD) == pytest.approx(width)
    (tmp_path / "scene.toml").write_text(
        'version = 1\nobjects.a.ScreenText = { text = "Ж", font = "fétt 1.ttf", size = 32, position = [0, 0] }', "utf-8"
    )
    load_scene(app, tmp_path / "scene.toml")
    assert_array_equal(app.capture_frame()[:-8, :-8, 0], by_pillow("Ж")[8:, 8:])


@pytest.mark.skipif(not features.check_feature("raqm"), reason="FriBiDi is not installed.")
def test_a_line_that_needs_shaping_is_laid_out_whole_however_wide(app):
    text = "\u202e" + "Привет, мир!" * 6  # The mark makes it run from the right.
    assert app.draw.text_width(text, 32, font=BOLD) > 1024
    assert_array_equal(ink(app, text, font=BOLD), by_pillow(text[:0:-1]))


def test_a_line_that_cannot_be_shaped_gets_a_warning(app, monkeypatch):
    monkeypatch.setattr(features, "check_feature", lambda name: False)
    with pytest.warns(FramefitWarning, match="FriBiDi"):
        app.draw.text_width("שלום", font=BOLD)


def test_the_error_panel_uses_the_apps_font_until_the_app_closes(app):
    class Failing(Component):
        def update(self):
            raise ValueError(GREETING)

    app.on_error = "show"
    app.scene.create_object().add_component(Failing())
    plain = (app.capture_frame() > 200).sum()
    app.draw.font = BOLD
    assert (app.capture_frame() > 200).sum() > 1.5 * plain
    app.close()
    assert app.draw.font is None


@pytest.mark.parametrize(("font", "message"), [("lost.ttf", "cannot be read"), (__file__, "not a font"), (3, "path")])
def test_a_wrong_font_is_named(app, font, message):
    with pytest.raises(InputError, match=message):
        app.draw.font = font
    with pytest.raises(InputError, match=message):
        ink(app, "a", font=font)
