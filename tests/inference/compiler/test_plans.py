"""Plans, which need no GL, and the checker that every plan goes through."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framefit.assets import MODELS
from framefit.inference import Worker, load_model
from framefit.inference.base.errors import PlanError
from framefit.inference.base.steps import complete
from framefit.inference.compiler.checker import check_plan
from framefit.inference.compiler.device_record import Barrier, DeviceRecord, KernelFamily
from framefit.inference.compiler.memory import lifetimes
from framefit.inference.compiler.staging import plan_parts
from framefit.inference.compiler.tracing import trace
from framefit.inference.compiler.views import Role, Storage, View
from support import chain, doubler, johnson_like, make_model, normal


def plan_of(model, shape, kind="software"):
    traced = complete(trace(model, [shape], {}))
    (part,) = complete(plan_parts(traced.layers, traced.outputs, DeviceRecord(KernelFamily(kind))))
    return part.plan


@pytest.fixture(params=["software", "hardware"])
def plan(request):
    return plan_of(load_model(johnson_like()), (1, 3, 32, 32), request.param)


def result_of(dispatch):
    return next(accessor for accessor in dispatch.accessors if accessor.writes).view.storage


def test_the_checker_misses_no_barrier_bit(plan):
    bits = [(dispatch, bit) for dispatch in plan.dispatches for bit in dispatch.barrier]
    assert len(bits) >= len(plan.dispatches) - 1
    for dispatch, bit in bits:
        dispatch.barrier ^= bit
        with pytest.raises(PlanError, match=f"no {bit.name} barrier"):
            complete(check_plan(plan))
        dispatch.barrier ^= bit


def test_a_storage_barrier_does_not_cover_a_texture_fetch():
    plan = plan_of(chain(3), (1, 4, 8, 8))
    for dispatch in plan.dispatches:
        dispatch.barrier = Barrier.STORAGE
    with pytest.raises(PlanError, match="no TEXTURE_FETCH barrier"):
        complete(check_plan(plan))


def test_the_checker_sees_any_two_live_tensors_share_memory(plan):
    lives, plan.arena_bytes = lifetimes(plan), 1 << 30
    pairs = [(a, b) for a in lives for b in lives if a is not b and set(lives[a]) & set(lives[b])]
    assert len(pairs) > 40
    for a, b in pairs:
        a.offset, before = b.offset, a.offset
        with pytest.raises(PlanError):
            complete(check_plan(plan))
        a.offset = before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda plan: plan.layers.pop(0), "before it is written"),
        (lambda plan: plan.layers.pop(), "not written whole"),
        (lambda plan: setattr(plan, "final_barrier", Barrier.STORAGE), "not made visible"),
        (lambda plan: setattr(result_of(plan.dispatches[0]), "offset", 16), "misaligned"),
        (lambda plan: setattr(result_of(plan.dispatches[0]), "elements", 8), "reaches outside"),
        (lambda plan: setattr(plan.dispatches[0], "threads", 2048), "too many threads"),
        (
            lambda plan: setattr(plan, "device", replace(plan.device, storage_block_bytes=64)),
            "more than the device can",
        ),
        (lambda plan: setattr(plan, "arena_bytes", 256), "outside the arena"),
    ],
)
def test_the_checker_refuses_a_damaged_plan(plan, damage, message):
    damage(plan)
    with pytest.raises(PlanError, match=message):
        complete(check_plan(plan))


def test_memory_is_reused():
    assert plan_of(chain(12), (1, 4, 8, 8)).arena_bytes == 2 * 4 * 8 * 8 * 4


@pytest.mark.parametrize("kind", ["software", "hardware"])
def test_the_style_network_takes_little_more_than_its_two_largest_tensors(kind):
    plan = plan_of(load_model(MODELS / "brushwork.onnx"), (1, 3, 256, 256), kind)
    assert plan.arena_bytes < 1.1 * 4 * (16 * 128**2 + 32 * 64**2)


def test_independent_branches_have_no_barrier_between_them():
    plan = plan_of(make_model("y0 = Relu(x); y1 = Neg(x)", {"x": (8,)}), (8,))
    assert [dispatch.barrier for dispatch in plan.dispatches] == [Barrier.NONE] * 2


def test_a_size_in_a_uniform_lets_one_kernel_serve_every_length():
    short, long = (plan_of(doubler(("n",)), (count,)).dispatches[0] for count in (64, 4096))
    assert short.source == long.source
    assert short.uniforms != long.uniforms


def test_the_device_decides_how_memory_is_read():
    software, hardware = (plan_of(doubler(), (2, 3), kind).dispatches[0].source for kind in ("software", "hardware"))
    assert "samplerBuffer" in software
    assert "samplerBuffer" not in hardware


def test_no_kernel_reads_through_a_view_on_virgl():
    traced = complete(trace(make_model("y = Softmax(x)", {"x": (2, 4)}), [(2, 4)], {}))
    device = DeviceRecord(KernelFamily.SOFTWARE, "virgl (LLVMPIPE (LLVM 15.0.6, 256 bits))")
    (part,) = complete(plan_parts(traced.layers, traced.outputs, device))
    assert ["samplerBuffer" in dispatch.source for dispatch in part.plan.dispatches] == [False, False]


@settings(max_examples=300)
@given(st.data())
def test_views_move_as_numpy_does(data):
    shape = tuple(data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=4)))
    array = np.arange(np.prod(shape)).reshape(shape)
    order = data.draw(st.permutations(range(len(shape))))
    view, array = (
        View.plain(Storage(Role.INPUT, array.size, array.dtype), shape).transposed(order),
        array.transpose(order),
    )
    steps = [data.draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    view = view.sliced([range(extent)[::step] for extent, step in zip(view.shape, steps, strict=True)])
    array = array[tuple(slice(None, None, step) for step in steps)]
    first = data.draw(st.sampled_from([n for n in range(1, array.size + 1) if array.size % n == 0]))
    for each, expected in (view, array), (view.reshaped((first, array.size // first)), array.reshape(first, -1)):
        if each is not None:
            np.testing.assert_array_equal(each.offset + np.tensordot(each.strides, np.indices(each.shape), 1), expected)


def test_sliced_output_equals_unsliced_output_bit_for_bit(family, monkeypatch):
    x = normal(1, 3, 20, 28)
    with Worker(load_model(johnson_like(4)), "gpu") as worker:
        whole = worker.schedule(x).peek_output().numpy()

        @settings(max_examples=15)
        @given(st.randoms(use_true_random=False), st.integers(1, 9))
        def cut(random, longest):
            worker.schedule(-x)  # So that a slice which is left out cannot find the right answer waiting.
            with monkeypatch.context() as patch:
                patch.setattr(
                    worker._runner.meter,
                    "_units_that_fit",
                    lambda cost, left: random.randint(0, longest) or worker._runner.meter._is_empty,
                )
                run = worker.start_manual_schedule(x)
                while not run.advance(ms=1):
                    pass
            assert worker.peek_output().numpy().tobytes() == whole.tobytes()

        cut()
