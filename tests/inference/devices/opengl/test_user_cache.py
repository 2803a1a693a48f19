"""The cache folder, and the key of a device and driver in it."""

import hashlib
import json
import os

import pytest

from framefit.inference.devices.opengl.tuning_file import read_tuning, tuning_path, tuning_text
from framefit.inference.devices.opengl.user_cache import cache_folder, device_key

# Two contexts of one driver, and then another release of that driver.
DRIVERS = [
    ("4.3.0 NVIDIA 550.54.14", "4.6.0 NVIDIA 550.54.14", "4.3.0 NVIDIA 550.67"),
    ("4.6 (Core Profile) Mesa 24.0.5", "4.6 (Compatibility Profile) Mesa 24.0.5", "4.6 (Core Profile) Mesa 24.0.9"),
    ("4.3.0 - Build 31.0.101.2125", "4.6.0 - Build 31.0.101.2125", "4.3.0 - Build 31.0.101.4502"),
    (
        "4.3.14761 Core Profile Forward-Compatible Context 21.3.1",
        "4.6.14761 Compatibility Profile Context 21.3.1",
        "4.3.14800 Core Profile Forward-Compatible Context 21.3.1",
    ),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path))
    return tmp_path


def test_the_null_device_turns_caching_off(folder, monkeypatch):
    assert cache_folder() == folder
    monkeypatch.setenv("FRAMEFIT_CACHE", os.devnull)
    assert cache_folder() is None
    monkeypatch.delenv("FRAMEFIT_CACHE")
    assert "framefit" in cache_folder().parts


@pytest.mark.parametrize(("one", "other", "newer"), DRIVERS)
def test_tuning_holds_in_every_context_of_one_driver(one, other, newer, folder):
    tuning_path("card", one).write_text(tuning_text("card", one, {"problem": "recipe"}))
    assert read_tuning("card", other) == {"problem": "recipe"}
    assert read_tuning("card", newer) == read_tuning("another card", one) == {}
    assert device_key("card", one) == device_key("card", other) != device_key("card", newer)


@pytest.mark.parametrize(
    ("written", "read"),
    [(one, one) for one, _, _ in DRIVERS] + [("4.6.0 NVIDIA 550.54.14", "4.3.0 NVIDIA 550.54.14")],
)
def test_tuning_by_the_first_release_is_found_until_it_is_replaced(written, read, folder):
    name = hashlib.sha256(f"card {written}".encode()).hexdigest()[:16]
    stored = {"version": 1, "renderer": "card", "driver": written, "recipes": {"a": "first", "b": "second"}}
    (folder / f"tuning-{name}.json").write_text(json.dumps(stored))
    assert read_tuning("card", read) == {"a": "first", "b": "second"}
    tuning_path("card", read).write_text(tuning_text("card", read, {}))
    assert read_tuning("card", read) == {}
