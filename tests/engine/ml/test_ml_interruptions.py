"""Ctrl-C at calls all through a load and a run."""

import sys
from contextlib import nullcontext, suppress

import numpy as np
import pytest

from framefit.engine import InputPlaceholder, MLComponent, ModelState, OutputPlaceholder
from framefit.inference import StateError, Worker
from support import built, chain, live_gl_objects, make_model, texture_of

PLACES = 12


def interrupt(action, at=None, inside=""):
    """Interrupts one of the calls to framefit's plain functions from `inside` on, and gives their count."""
    calls, has_entered = 0, False

    def trace(frame, event, argument):
        nonlocal calls, has_entered
        code = frame.f_code
        has_entered |= inside in code.co_qualname
        is_ours = frame.f_globals.get("__name__", "").startswith("framefit")
        if has_entered and is_ours and not code.co_flags & 0x20 and code.co_name != "<lambda>":  # 0x20 is a generator.
            calls += 1
            if calls == at:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        with nullcontext() if at is None else pytest.raises(KeyboardInterrupt):
            action()
    finally:
        sys.settrace(previous)
    return calls


def places(calls, count=PLACES):
    return sorted(set(np.linspace(1, 0.95 * calls, count).astype(int)))


def test_an_interrupted_load_is_not_ready_and_can_be_loaded_again(app, gpu, backend):
    source = InputPlaceholder()
    source.texture = texture_of(gpu, np.ones((8, 8, 4)))
    ml = app.scene.create_object().add_component(MLComponent(chain(1), backend=backend, placeholders=[source]))
    for _ in range(2):
        ml.build()
        calls = interrupt(ml.wait_on_loading, inside="Loading.advance")
    ml.build()
    before = live_gl_objects(gpu)
    for place in places(calls):
        ml.build()
        interrupt(ml.wait_on_loading, place, "Loading.advance")
        assert (ml.state, ml.error, ml.loading_progress) == (ModelState.NOT_READY, None, 0)
        ml.wait_on_loading()
        ml.run_immediate(True)
        assert (ml.get_output().data == 2).all()
    ml.build()
    interrupt(ml.wait_on_loading, places(calls)[-1], "Loading.advance")
    assert live_gl_objects(gpu) == before


def test_an_interrupted_run_leaves_the_outputs_of_one_run(app, backend):
    model = make_model("y0 = Neg(x); y1 = Add(x, x)", {"x": (3,)})
    ml = built(app, model, backend=backend, placeholders=[OutputPlaceholder("y1", mode="tensor")])
    ml.run_immediate(True)
    calls = interrupt(lambda: ml.run_immediate(True), inside="Running.advance")
    for place in places(calls, 40):
        ml.get_input().data[...] = place
        interrupt(lambda: ml.run_immediate(True), place, "Running.advance")
        ml.wait_on_running()
        assert (ml.state, ml.error) == (ModelState.IDLE, None)
        assert (ml.get_output("y1").tensor.numpy() == -2 * ml.get_output("y0").data).all()
        ml.run_immediate(True)
        assert (ml.get_output("y0").data == -place).all()


def test_an_interrupted_worker_goes_on(gpu, backend):
    model, values = chain(1, (1, 4, "h", 8)), np.ones((1, 4, 8, 8), "f4")
    for _ in range(2):
        with Worker(model, backend) as worker:
            calls = interrupt(lambda: worker.schedule(values))
    before = live_gl_objects(gpu)
    for place in [*places(calls), calls - 8]:
        with Worker(model, backend) as worker:
            interrupt(lambda: worker.schedule(values), place)
            with suppress(StateError):
                assert (worker.peek_output().numpy() == 2).all()
            assert (worker.schedule(2 * values).peek_output().numpy() == 3).all()
    assert live_gl_objects(gpu) == before
