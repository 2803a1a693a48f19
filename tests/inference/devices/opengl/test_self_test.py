"""No driver gives a wrong answer in silence. Faulty ones are imitated by changing the kernels that they are given."""

import json
from dataclasses import replace

import moderngl
import numpy as np
import pytest

from framefit.engine import MLComponent, ModelState
from framefit.inference import DeviceError, FramefitWarning, Worker
from framefit.inference.base.steps import complete
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.devices import choosing as backend
from framefit.inference.devices.opengl import self_test, trial
from support import assert_same, doubler, live_gl_objects, make_model, normal


@pytest.fixture
def meet(gpu, monkeypatch, tmp_path):
    """Forgets all but the user's cache, as a new program would. `fault` changes each kernel's source."""
    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path / "cache"))
    device, compile_shader, tried = (
        replace(gpu.record, family=KernelFamily.SOFTWARE),
        moderngl.Context.compute_shader,
        [],
    )

    def recorded(gpu, device, halves):
        tried.append(self_test.family_name(device, halves))
        return trial.wrong_answers(gpu, device, halves)

    def meet_again(fault=lambda source: source, **differences):
        tried.clear()
        backend._say_once.cache_clear()
        monkeypatch.setattr(gpu, "_services", {})
        monkeypatch.setattr(gpu, "record", replace(device, renderer="Card", **differences))
        monkeypatch.setattr(moderngl.Context, "compute_shader", lambda context, s: compile_shader(context, fault(s)))
        return tried

    monkeypatch.setattr(self_test, "wrong_answers", recorded)
    if device.renderer.startswith("virgl"):
        pytest.skip("Under another name, virgl itself is the faulty driver.")
    return meet_again


def views_are_off_by_one(source):
    return source.replace(", index)", ", max(index - 1, 0))") if "samplerBuffer" in source else source


def exp_is_wrong(source):
    return source.replace("#define op_exp exp", "#define op_exp exp2\n#define exp exp2")


@pytest.mark.parametrize("halves", [False, True])
def test_this_driver_passes_and_nothing_is_left_behind(gpu, family, halves):
    complete(trial.wrong_answers(gpu, gpu.record, halves))
    before = live_gl_objects(gpu)
    assert complete(trial.wrong_answers(gpu, gpu.record, halves)) == []
    assert live_gl_objects(gpu) == before


def test_a_pass_is_kept_for_that_driver_and_those_shaders(meet, monkeypatch):
    def tried(**differences):
        families = meet(**differences)
        Worker(doubler(), "gpu").dispose()
        Worker(doubler(), "gpu").dispose()
        return len(families)

    assert [tried(), tried(), tried(driver="4.6 Newer"), tried()] == [1, 0, 1, 0]
    monkeypatch.setattr(self_test.shaders, "digest", lambda: "another release")
    assert tried() == 1


@pytest.mark.parametrize("damage", ["", "[]", '{"shaders": 1}', "{", None])
def test_a_cache_that_is_damaged_or_cannot_be_written_only_costs_time(meet, tmp_path, damage):
    meet()
    Worker(doubler(), "gpu").dispose()
    (path,) = (tmp_path / "cache").iterdir()
    assert json.loads(path.read_text())["verdicts"] == {"the kernels for software": ""}
    path.unlink()
    path.mkdir() if damage is None else path.write_text(damage)
    tried = meet()
    Worker(doubler(), "gpu").dispose()
    assert len(tried) == 1


def test_a_family_that_fails_gives_way_with_one_warning(meet, gpu):
    model, x = make_model("y = Softmax(x)", {"x": (2, 4)}), normal(2, 4)
    for expected_trials in 2, 0:
        tried = meet(views_are_off_by_one)
        with pytest.warns(FramefitWarning, match="software gave wrong answers for convolution.*hardware are") as caught:
            workers = [Worker(model, "gpu") for _ in range(2)]
        assert (len(caught), len(tried)) == (1, expected_trials)
        assert_same([workers[1].schedule(x).peek_output().numpy()], [np.exp(x) / np.exp(x).sum(1, keepdims=True)])


def test_a_device_that_is_always_wrong_is_refused_and_auto_turns_to_the_cpu(meet, app, caplog):
    meet(exp_is_wrong)
    with pytest.raises(DeviceError, match=r"Card failed its self-test: .* for softmax.*hardware gave wrong"):
        Worker(doubler(), "gpu")
    with Worker(doubler()) as worker:
        assert worker.backend == "cpu"
    assert "failed its self-test" in caplog.text
    refused, automatic = (
        app.scene.create_object().add_component(MLComponent(doubler(), backend=b)) for b in ("gpu", "auto")
    )
    app.run(200)
    assert (refused.state, automatic.state) == (ModelState.LOADING_ERROR, ModelState.IDLE)


def test_a_kernel_that_does_not_compile_is_tried_again_next_time(meet):
    meet(lambda source: source + "nonsense" * ("samplerBuffer" in source))
    with pytest.warns(FramefitWarning, match="could not compile"):
        Worker(doubler(), "gpu").dispose()
    tried = meet()
    Worker(doubler(), "gpu").dispose()
    assert tried == ["the kernels for software"]


def test_faulty_float16_arithmetic_gives_way_to_float16_storage(meet, gpu):
    meet(
        lambda source: source + "nonsense" * ("GL_NV_gpu_shader5" in source),
        extensions=frozenset({"GL_NV_gpu_shader5"}),
    )
    gpu.record = replace(gpu.record, family=KernelFamily.HARDWARE)
    with pytest.warns(FramefitWarning, match="float16 arithmetic could not run.*hardware in float16 are used"):
        Worker(doubler(), "gpu", precision="float16").dispose()
    assert gpu.record.half_arithmetic is None
