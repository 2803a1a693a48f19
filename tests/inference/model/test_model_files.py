"""Bad files, external weights and saving."""

import logging
import os
import re
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

from framefit.cli.main import main
from framefit.inference import ModelError, Worker, load_model, save_model
from framefit.inference.model import saving
from framefit.inference.model.model import contents_of
from framefit.inference.model.saving import whole_proto
from support import assert_same, doubler, make_proto, normal, run_python

WEIGHTS, X = normal(20, 30), normal(2, 20)


def product(weights=WEIGHTS):
    return make_proto("y = MatMul(x, w)", {"x": X}, {"w": weights})


def assert_works(path, weights=WEIGHTS):
    with Worker(load_model(path), "cpu") as worker:
        assert_same([worker.schedule(X).peek_output().numpy()], [X @ weights])


def write_with_weights_at(path, location, **entries):
    proto = product()
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def reshaped(*dims):
    proto = product()
    proto.graph.initializer[0].dims[:] = dims
    return proto.SerializeToString()


@pytest.fixture
def refusal(monkeypatch, capsys):
    """Checks what the command line says of a file."""

    def check(path, cause):
        monkeypatch.setattr(sys, "argv", ["framefit", "inspect", str(path)])
        monkeypatch.setattr(logging, "basicConfig", lambda **settings: None)
        monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
        with pytest.raises(SystemExit, match=r"^2$"):
            main()
        message = capsys.readouterr().err.replace(str(path.parent), "")
        assert re.fullmatch(rf"framefit: /?{re.escape(path.name)}\W.*{cause}.*\n", message)
        assert len(message) < 200

    return check


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
BAD_FILES = [
    ("empty.onnx", b"", "is empty"),
    ("cut.onnx", product().SerializeToString()[:900], "is cut short"),
    ("page.onnx", b"\n\n<!DOCTYPE html><html>", "HTML .* Download the raw file"),
    ("pointer.onnx", POINTER, "Git LFS pointer.* git lfs pull"),
    ("text.onnx", b"Entry not found", "is not an ONNX model"),
    ("net.tflite", b"\x1c\0\0\0TFL3\x14\0", "cut short or damaged"),
    ("renamed.onnx", b"\x1c\0\0\0TFL3\x14\0", "cut short or damaged"),
    ("net.sentis", b"\x40\x02\0\0\x14\0", "Unity.* the .onnx file"),
    ("net.PT", b"\x80\x02\x8a\x0al\xfc", "PyTorch.* torch.onnx.export"),
    ("archive.onnx", b"PK\x03\x04\0\0archive/data.pkl", "PyTorch.* torch.onnx.export"),
    ("cycle.onnx", make_proto("a = Relu(y); y = Relu(a)", {}).SerializeToString(), "form a cycle: 'a' -> 'y'"),
    ("names.onnx", product().SerializeToString().replace(b"MatMul", b"Mat\xffu\xff"), "is not text"),
    ("short.onnx", reshaped(20, 31), r"the weights 'w' do not match their shape \[20, 31\]"),
    ("huge.onnx", reshaped(2**40, 2**40), "do not match their shape"),
    ("negative.onnx", reshaped(20, -1), "do not match their shape"),
]


@pytest.mark.parametrize(("name", "contents", "cause"), BAD_FILES, ids=[each[0] for each in BAD_FILES])
def test_a_bad_file_gets_a_short_message_and_status_2(name, contents, cause, tmp_path, refusal):
    (tmp_path / name).write_bytes(contents)
    refusal(tmp_path / name, cause)


def test_a_folder_a_missing_file_and_missing_weights_are_named(tmp_path, refusal):
    refusal(write_with_weights_at(tmp_path / "m.onnx", "m.data"), "external weights 'm.data' are missing")
    refusal(tmp_path, "is a folder. Name the .onnx file in it: 'm.onnx'")
    refusal(tmp_path / "gone.onnx", "cannot be read")


def test_a_file_that_ends_anywhere_is_refused():
    data = make_proto("y = Add(x, w)", {"x": (2,)}, {"w": normal(2)}).SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(ModelError, match="cut short"):
            load_model(data[:length])


@pytest.mark.parametrize(
    ("contents", "entries", "cause"),
    [
        (WEIGHTS.tobytes()[:-1], {}, "'m.data' is cut short"),
        (WEIGHTS.tobytes(), {"offset": 2**70}, "'m.data' is cut short"),
        (WEIGHTS.tobytes(), {"offset": -4}, "do not match their shape"),
        (WEIGHTS.tobytes(), {"length": 8}, "do not match their shape"),
        (POINTER, {}, "'m.data' is a Git LFS pointer"),
    ],
    ids=["short", "past the end", "before the start", "length", "pointer"],
)
def test_bad_external_weights_are_named(contents, entries, cause, tmp_path, refusal):
    (tmp_path / "m.data").write_bytes(contents)
    refusal(write_with_weights_at(tmp_path / "m.onnx", "m.data", **entries), cause)


@pytest.mark.parametrize("location", ["../private", "in/../../private", "..\\private", "{}", "link", "up/private"])
def test_external_weights_cannot_be_outside_the_models_folder(location, tmp_path, refusal):
    (tmp_path / "private").write_bytes(WEIGHTS.tobytes())
    path = write_with_weights_at(tmp_path / "model/m.onnx", location.format(tmp_path / "private"))
    (tmp_path / "model/in").mkdir()
    (tmp_path / "model/link").symlink_to("../private")
    (tmp_path / "model/up").symlink_to("..")
    refusal(path, "outside its folder")


def test_external_weights_may_be_in_a_folder_below_and_be_overwritten_later(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"head" + WEIGHTS.tobytes())
    model = load_model(write_with_weights_at(tmp_path / "m.onnx", "./data/w", offset=4))
    (tmp_path / "data/w").write_bytes(b"")
    assert (contents_of(model).weight("w") == WEIGHTS).all()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_hugging_face_cache_loads(is_shared, tmp_path):
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/0123/onnx"
    write_with_weights_at(blobs / "aa", "model.onnx_data")
    (blobs / "bb").write_bytes(WEIGHTS.tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    if is_shared:  # Each repository's store links on to one for the whole cache.
        for name in "aa", "bb":
            (tmp_path / "blobs" / name).mkdir(parents=True)
            (blobs / name).rename(tmp_path / "blobs" / name / "file")
            (blobs / name).symlink_to(f"../../blobs/{name}/file")
        (tmp_path / "blobs/.huggingface-shared-blobs").write_text("1\n")
    assert_works(snapshot / "model.onnx")
    (tmp_path / "private").write_bytes(WEIGHTS.tobytes())
    (blobs / "bb").unlink()
    (blobs / "bb").symlink_to("../../private")
    with pytest.raises(ModelError, match="outside its folder"):
        load_model(snapshot / "model.onnx")


@pytest.fixture
def side_files(monkeypatch):
    monkeypatch.setattr(saving, "_LARGEST_SINGLE_FILE", 0)


def test_a_small_model_is_saved_as_it_was(tmp_path):
    save_model(load_model(product()), str(tmp_path / "née 1.onnx"))
    assert [onnx.load(each) for each in tmp_path.iterdir()] == [product()]


def test_a_side_file_is_aligned_and_named_by_its_content(tmp_path, side_files):
    proto = make_proto("k = Constant(); h = MatMul(x, w); y = Add(h, k)", {"x": X}, {"w": WEIGHTS})
    proto.graph.node[0].attribute.append(
        onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(normal(9, 1, 30)))
    )
    path = tmp_path / "m.onnx"
    save_model(load_model(proto), path)
    (side,) = tmp_path.glob("*.weights")
    assert (side.stat().st_size, path.stat().st_size < 500) == (2432 + 1080, True)
    save_model(load_model(path), path)
    assert sorted(tmp_path.iterdir()) == [side, path]
    assert whole_proto(load_model(path)) == proto
    assert_same(onnxruntime.InferenceSession(path).run(None, {"x": X}), [X @ WEIGHTS + normal(9, 1, 30)])
    side.write_bytes(b"damaged")
    save_model(load_model(proto), path)
    assert whole_proto(load_model(path)) == proto


MEASURE = """
import re, sys
from pathlib import Path
from framefit.inference import Worker, load_model
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
before = peak()
with Worker(load_model(sys.argv[1]), "cpu", providers=()) as worker:
    loaded = peak()
    total = worker.schedule([[1.0] * 4096]).peek_output().numpy().sum()
print(loaded - before, peak() - before, total)
"""
MEASURE_NATIVE = """
import re, sys, onnxruntime
from pathlib import Path
from framefit.inference import Worker, load_model
def own(): return int(re.search(r"RssAnon:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
before = own()
with Worker(load_model(sys.argv[1]), "cpu", providers=["CPUExecutionProvider"]) as worker:
    total = worker.schedule([[1.0] * 4096]).peek_output().numpy().sum()
    print(own() - before, total)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads its memory from /proc.")
def test_a_large_model_round_trips_and_is_held_once(tmp_path):
    weights = np.ones((4096, 4200), "f4")
    proto = make_proto("y = MatMul(x, w)", {"x": (1, 4096)}, {"w": weights})
    save_model(load_model(proto), tmp_path / "ours.onnx")
    assert [each.stat().st_size for each in tmp_path.glob("ours.*.weights")] == [weights.nbytes]
    onnx.save(proto, tmp_path / "theirs.onnx", save_as_external_data=True, location="theirs.data")
    for name, on_loading in ("ours.onnx", 0.2), ("theirs.onnx", 1.2):
        loaded, run, total = map(float, run_python("-c", MEASURE, tmp_path / name).stdout.split())
        assert loaded < on_loading * weights.nbytes
        assert run < 1.3 * weights.nbytes
        assert total == weights.size
    held, total = map(float, run_python("-c", MEASURE_NATIVE, tmp_path / "ours.onnx").stdout.split())
    assert held < 1.3 * weights.nbytes and total == weights.size


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("files_written", [0, 1])
def test_an_interrupted_save_harms_nothing(failure, files_written, tmp_path, monkeypatch, side_files):
    path, outcomes = tmp_path / "m.onnx", [None] * files_written + [failure]
    save_model(load_model(product()), path)

    def sync(descriptor):
        assert_works(path)  # As it would be found if the power failed now.
        if outcome := outcomes.pop(0):
            raise outcome

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises((KeyboardInterrupt, ModelError), match=r"^$|m\.onnx cannot be written: No space"):
        save_model(load_model(product(-WEIGHTS)), path)
    assert_works(path)
    assert not list(tmp_path.glob(".*"))


def test_saving_over_a_model_leaves_a_loaded_one_and_a_links_target_alone(tmp_path, side_files):
    path, link = tmp_path / "m.onnx", tmp_path / "link.onnx"
    save_model(load_model(product()), path)
    path.chmod(0o600)
    loaded = load_model(path)
    save_model(load_model(product(-WEIGHTS)), path)
    link.symlink_to(path)
    save_model(doubler(), link)
    assert (contents_of(loaded).weight("w") == WEIGHTS).all()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_works(path, -WEIGHTS)


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    for path, cause in (tmp_path, "it is a folder"), (tmp_path / "nowhere/m.onnx", "No such file"):
        with pytest.raises(ModelError, match=f"{path.name} cannot be written: {cause}"):
            save_model(doubler(), path)
