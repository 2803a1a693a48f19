"""The fetcher, with a stand-in for MediaPipe's package in a local folder or on a local server."""

import hashlib
import os
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from framefit.engine.vision import download, fetching
from framefit.engine.vision.fetching import fetch_all, fetch_model, fetching_steps
from framefit.inference import InputError, ModelError
from framefit.inference.base.steps import complete, taking_turn
from support import make_proto

MODEL = make_proto("y = Add(x, x)", {"x": (2,)}).SerializeToString()
WHEEL = "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl"


@pytest.fixture(autouse=True)
def nowhere_else(tmp_path, monkeypatch):
    """pip knows only of an empty folder, and the stand-in's checksums are the right ones."""
    for name in [*(name for name in os.environ if name.startswith("PIP_")), "FRAMEFIT_MODELS"]:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "index/mediapipe").mkdir(parents=True)
    settings = {"CONFIG_FILE": os.devnull, "NO_INDEX": 1, "NO_CACHE_DIR": 1, "FIND_LINKS": tmp_path / "index/mediapipe"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(fetching, "_latest", [])
    for name in download.CHECKSUMS:
        monkeypatch.setitem(download.CHECKSUMS, name, hashlib.sha256(MODEL).hexdigest())


def publish(tmp_path, contents=MODEL):
    with zipfile.ZipFile(wheel := tmp_path / "index/mediapipe" / WHEEL, "w") as archive:
        for name in download.CHECKSUMS:
            archive.writestr(f"mediapipe/modules/{name}", contents)
        about = "mediapipe-0.10.21.dist-info"
        archive.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
    return wheel


@pytest.fixture
def no_pip(monkeypatch, tmp_path):
    """The package is found at once. It gives the list of downloads."""
    made = []
    monkeypatch.setattr(download.Download, "_fetch_wheel", lambda *_: made.append(1) or publish(tmp_path))
    return made


def test_it_fetches_from_the_users_index_off_the_frame_and_only_once(tmp_path, monkeypatch):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.path)

    asked = []
    publish(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path / "index")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            monkeypatch.delenv("PIP_NO_INDEX")
            monkeypatch.delenv("PIP_FIND_LINKS")
            monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            both = [fetching_steps(name, None) for name in ("face_landmark", "selfie_segmentation")]
            for steps in both:
                with taking_turn() as turn:
                    assert next(steps) == 0 and turn.is_waiting
            assert [complete(steps).name for steps in both] == ["face_landmark.tflite", "selfie_segmentation.tflite"]
        finally:
            server.shutdown()
    assert asked == ["/mediapipe/", f"/mediapipe/{WHEEL}"]
    assert sorted(each.name for each in (tmp_path / "cache").glob("*/*")) == sorted(download.CHECKSUMS)
    fetching._latest.clear()
    assert fetch_model("face_landmark").inputs[0].name == "x" and not fetching._latest


def test_with_no_package_to_be_had_it_says_what_to_put_where(tmp_path):
    with pytest.raises(ModelError, match=r"(?s)pip failed.*No matching.*Put face_landmark\.tflite in .*index\. On a"):
        fetch_model("face_landmark", tmp_path / "index")


def test_a_frozen_program_starts_nothing_and_a_failure_is_tried_again(monkeypatch, request):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(download.subprocess, "Popen", None)
    with pytest.raises(ModelError, match=r"(?s)is frozen.*framefit fetch FOLDER"):
        fetch_model("face_landmark")
    request.getfixturevalue("no_pip")
    assert fetch_model("face_landmark").name == "face_landmark.tflite"


@pytest.mark.parametrize(("cut", "message"), [(None, "has the wrong checksum"), (-30, "the package is damaged")])
def test_a_wrong_package_is_refused_and_nothing_is_kept(tmp_path, monkeypatch, cut, message):
    wheel = publish(tmp_path, MODEL + b"!")
    wheel.write_bytes(wheel.read_bytes()[:cut])
    monkeypatch.setattr(download.Download, "_fetch_wheel", lambda *_: wheel)
    with pytest.raises(ModelError, match=message):
        fetch_model("face_landmark")
    assert not (tmp_path / "cache").exists()


def test_a_damaged_cache_is_mended_and_one_that_cannot_be_written_is_reported(no_pip, monkeypatch, caplog):
    kept = fetch_all(None, print) / "face_landmark.tflite"
    kept.write_bytes(MODEL[:-1])
    fetching._latest.clear()
    fetch_model("face_landmark")
    assert kept.read_bytes() == MODEL and len(no_pip) == 2
    fetching._latest.clear()
    monkeypatch.setenv("FRAMEFIT_CACHE", str(kept))
    assert fetch_model("face_landmark").outputs[0].name == "y" and "cannot be written" in caplog.text


def test_the_users_folder_comes_first_and_its_files_are_never_replaced(tmp_path, no_pip, monkeypatch):
    folder = fetch_all(tmp_path / "new/models", print)
    assert sorted(each.name for each in folder.iterdir()) == sorted(download.CHECKSUMS)
    (folder / "face_landmark.tflite").write_bytes(make_proto("y = Neg(own)", {"own": (2,)}).SerializeToString())
    assert fetch_model("face_landmark", folder).inputs[0].name == "own"
    monkeypatch.setenv("FRAMEFIT_MODELS", str(folder))
    assert fetch_model("face_landmark").inputs[0].name == "own"
    with pytest.raises(InputError, match="would be lost"):
        fetch_all(folder, print)
    with pytest.raises(InputError, match="is no folder"):
        fetch_model("face_landmark", tmp_path / "misspelt")
    with pytest.raises(InputError, match=r"only .*face_landmark, selfie_segmentation"):
        fetch_model("hand_landmark")
