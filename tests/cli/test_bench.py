"""`framefit bench`, and the benchmark beside peers. They check what is said, never how fast."""

import json

import onnx

from support import ROOT, make_proto, no_display, normal, run_python


def bench(tmp_path, *flags, cache="cache", status=0):
    onnx.save(
        make_proto("c = Conv(x, w); y = Relu(c)", {"x": (1, 4, "h", 2)}, {"w": normal(4, 4, 1, 1)}), tmp_path / "m.onnx"
    )
    env = no_display() | {"FRAMEFIT_CACHE": str(tmp_path / cache)}
    return run_python(
        "-m", "framefit.cli", "bench", tmp_path / "m.onnx", "--seconds", 0, *flags, env=env, status=status
    )


def test_bench_names_the_costliest_layers_and_keeps_its_tuning(tmp_path):
    printed = bench(tmp_path, "--shape", "1x4x2x2", "--tune").stdout
    assert "convolution_1x1 + maximum" in printed
    assert "of 1 kinds of layer" in printed
    (kept,) = (tmp_path / "cache").glob("tuning-*")
    assert json.loads(kept.read_text())["renderer"] in printed


def test_a_cache_that_cannot_be_written_only_loses_the_tuning(tmp_path):
    printed = bench(tmp_path, "--shape", "1x4x2x2", "--tune", cache="m.onnx/inside").stdout
    assert "Not kept" in printed
    assert "Each run" in printed


def test_bench_on_the_cpu(tmp_path, native):
    text = bench(tmp_path, "--shape", "1x4x2x2", "--backend", "cpu").stdout
    assert "on the CPU" in text and "Runtime      ONNX Runtime" in text and "as NumPy runs them" in text
    assert (
        "Runtime      NumPy" in bench(tmp_path, "--shape", "1x4x2x2", "--backend", "cpu", "--providers", "numpy").stdout
    )
    assert "--shape 'x=1x4x256x2'" in bench(tmp_path, "--backend", "cpu", status=2).stderr
    assert "--tune is for the GPU" in bench(tmp_path, "--backend", "cpu", "--tune", status=2).stderr


def test_the_race_runs_with_whichever_peers_there_are(tmp_path):
    onnx.save(make_proto("y = Conv(x, w)", {"x": (1, 4, 5, 5)}, {"w": normal(4, 4, 1, 1)}), tmp_path / "mine.onnx")
    printed = run_python(ROOT / "benchmarks/peers.py", tmp_path / "mine.onnx", "-k", "mine", "--seconds", 0).stdout
    assert [line for line in printed.splitlines() if "ONNX Runtime CPU" in line and "× our time" in line]
    assert "ncnn Vulkan" in printed
    assert "DIFFERS" not in printed
