"""precision="float16"."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from framefit.inference import FramefitWarning, InputError, Worker, load_model
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.tiles import Recipe, SharedTile
from framefit.inference.compiler.plan import Dispatch
from framefit.inference.compiler.views import Role
from support import doubler, johnson_like, make_proto, normal, oracle


def in_halves(proto, feeds):
    with Worker(load_model(proto), "gpu", precision="float16", cpu_fallback=False) as worker:
        got, (want, *_) = worker.schedule(feeds).peek_output().numpy(), oracle(proto, feeds)
        assert got.dtype == want.dtype
        return np.linalg.norm(got - want) / np.linalg.norm(want), worker._runner.program.plans[0]


def test_halves_take_half_the_memory_for_a_small_error(family):
    proto, feeds = johnson_like(4), {"x": normal(1, 3, 20, 28)}
    assert 1e-4 < in_halves(proto, feeds)[0] < 1e-2
    for axis in proto.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_value = 512
    halves, floats = (
        Worker(load_model(proto), "gpu", precision=each)._runner.program.plans[0] for each in ("float16", "float32")
    )
    for role in Role.SCRATCH, Role.CONSTANT:
        assert halves.bytes_for(role) < 0.55 * floats.bytes_for(role)


def test_halves_are_read_one_at_a_time_too(family):
    body = "p = MatMul(x, w); t = Transpose(p); y = LayerNormalization(t, one)"
    error, plan = in_halves(
        make_proto(body, {"x": (7, 8)}, {"w": normal(8, 12) / 3, "one": np.ones(7, "f4")}), {"x": normal(7, 8)}
    )
    assert any(each.view.storage.halves and each.width == 1 for d in plan.dispatches for each in d.accessors)
    assert error < 2e-3


def test_norms_and_long_sums_stay_in_floats(family):
    """Both sums pass 65,504, where halves end, and 2,048, where they stop counting in ones."""
    body = "c = Conv(x, w); n = InstanceNormalization(c, g, g); s = ReduceSum(c); y = Mul(n, s)"
    x = np.abs(normal(1, 4, 96, 96)) * 300
    error, _ = in_halves(make_proto(body, {"x": x}, {"w": np.abs(normal(4, 4, 1, 1)), "g": normal(4)}), {"x": x})
    assert error < 2e-3
    ones = np.ones((1, 70_000), "f4")
    assert (
        in_halves(make_proto("y = MatMul(x, w)", {"x": ones}, {"w": np.ones((70_000, 4), "f4")}), {"x": ones})[0] == 0
    )


def test_weights_too_large_for_halves_stay_floats():
    error, _ = in_halves(make_proto("y = MatMul(x, w)", {"x": (3, 8)}, {"w": normal(8, 8) * 1e6}), {"x": normal(3, 8)})
    assert error < 1e-6


def test_a_row_that_is_all_masked_gives_no_nan(family):
    body = "p = MatMul(x, w); s = Add(p, mask); y = Softmax(s)"
    feeds = {"x": normal(3, 8), "mask": np.tril(np.full((3, 4), np.finfo("f4").min), 1)}
    assert in_halves(make_proto(body, feeds, {"w": normal(8, 4)}), feeds)[0] < 2e-3


def test_coordinates_stay_floats():
    body = "s = Add(grid, grid); y = GridSample(x, s)"
    feeds = {"x": normal(1, 4, 3, 3000), "grid": np.tanh(normal(1, 5, 5, 2)) / 2}
    assert in_halves(make_proto(body, feeds), feeds)[0] < 1e-3


@pytest.mark.parametrize("family", ["hardware"], indirect=True)
def test_half_arithmetic_where_the_device_has_it(family, gpu, glslang, monkeypatch, tmp_path):
    """The reference compiler checks its types. Its logic then runs here, with floats standing in for halves."""
    monkeypatch.setattr(gpu, "record", replace(gpu.record, extensions=frozenset(["GL_AMD_gpu_shader_half_float"])))
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(SharedTile(32, 8, 4, 1)))
    render, needs = Dispatch.source.func, "#extension GL_AMD_gpu_shader_half_float : require"
    monkeypatch.setattr(Dispatch, "source", property(lambda self: render(self).replace(needs, "#define f16vec4 vec4")))
    error, plan = in_halves(
        make_proto("y = Conv(x, w)", {"x": (1, 8, 7, 7)}, {"w": normal(8, 8, 3, 3)}), {"x": normal(1, 8, 7, 7)}
    )
    assert error < 2e-3
    (tmp_path / "half.comp").write_text(source := render(plan.dispatches[-1]))
    assert needs in source
    assert "shared f16vec4" in source
    subprocess.run(["glslangValidator", tmp_path / "half.comp"], check=True)
    huge = make_proto("y = MatMul(x, w)", {"x": (3, 8)}, {"w": normal(8, 8) * 1e6})
    assert needs not in render(in_halves(huge, {"x": normal(3, 8)})[1].dispatches[-1])


def test_a_software_renderer_holds_floats_and_says_so(gpu, gains_from_halves, monkeypatch):
    monkeypatch.setattr(DeviceRecord, "gains_from_halves", gains_from_halves)
    monkeypatch.setattr(gpu, "record", replace(gpu.record, family=KernelFamily.SOFTWARE, renderer="llvmpipe"))
    feeds = {"x": normal(1, 8, 7, 7)}
    proto = make_proto("y = Conv(x, w)", feeds, {"w": normal(8, 8, 3, 3)})
    with pytest.warns(FramefitWarning, match="float16.* would be slower on .*, so the model is held in float32"):
        error, plan = in_halves(proto, feeds)
    assert error < 1e-6
    assert not any(storage.halves for storage in plan.storages)
    assert DeviceRecord(KernelFamily.HARDWARE, "Intel(R) UHD Graphics").gains_from_halves


def test_the_cpu_backend_keeps_floats_and_other_names_are_refused():
    with Worker(doubler(), "cpu", precision="float16") as worker:
        np.testing.assert_array_equal(worker.schedule(normal(2, 3)).peek_output().numpy(), 2 * normal(2, 3))
    with pytest.raises(InputError, match="float32, float16"):
        Worker(doubler(), precision="half")
