"""State that stays on the device."""

import moderngl
import numpy as np
import pytest

from framefit.engine import Budget, InputPlaceholder, MLComponent, OutputPlaceholder
from framefit.inference import InputError, StateError, Tensor
from support import built, chain, live_gl_objects, make_model, record_device_work


@pytest.mark.parametrize("given", [False, True])
def test_a_run_reads_what_the_last_finished_one_wrote(app, backend, given):
    placeholders = [InputPlaceholder(state="y"), *[OutputPlaceholder()] * given]
    ml = built(app, chain(2), backend=backend, placeholders=placeholders)

    def result():
        ml.wait_on_running() if ml.state.name == "RUNNING" else ml.run_immediate(True)
        (value,) = set(ml.get_output().data.flat)
        return value

    assert [result() for _ in range(3)] == [2, 4, 6]
    ml.run_immediate(False)
    ml.cancel()
    assert result() == 8
    ml.budget = Budget(layers=1)
    ml.run_immediate(False)
    ml.reset_state()
    ml.budget = None
    assert [result() for _ in range(3)] == [10, 2, 4]


def test_states_can_hand_on_to_each_other(app, backend):
    model = make_model("y0 = Add(a, x); y1 = Identity(a); y2 = Identity(b)", {"x": (2,), "a": (2,), "b": (2,)})
    states = [InputPlaceholder("a", state="y0"), InputPlaceholder("b", state="y1")]
    ml, seen = built(app, model, backend=backend, placeholders=states), []
    ml.get_input("x").data[...] = 1
    for _ in range(5):
        ml.run_immediate(True)
        seen.append(ml.get_output("y2").data[0])
    assert seen == [0, 0, 1, 2, 3]


def test_state_is_not_copied_and_is_freed(app, gpu, monkeypatch):
    kept = built(app, chain(2))
    before = live_gl_objects(gpu)
    ml = built(app, chain(2), backend="gpu", placeholders=[InputPlaceholder(state="y")])
    with monkeypatch.context() as patch:
        work = record_device_work(gpu, patch)
        patch.setattr(moderngl.Context, "copy_buffer", lambda *given: work.append("copy"))
        patch.setattr(moderngl.Buffer, "write", lambda *given: work.append("write"))
        for _ in range(3):
            ml.run_immediate(True)
    assert work == [] and (ml.get_output().data == 6).all()
    ml.destroy()
    app.step()
    assert live_gl_objects(gpu) == before and kept.error is None


def test_mistakes_with_state_name_the_thing(app):
    for name, message in ("z", "no output 'z'"), ("y", "its state 'y' comes to float32[4]"):
        ml = MLComponent(
            make_model("y = Concat<axis=0>(x, x)", {"x": (2,)}), placeholders=[InputPlaceholder(state=name)]
        )
        app.scene.create_object().add_component(ml).wait_on_loading()
        assert message in str(ml.error)
    source = built(app, chain(1), placeholders=[InputPlaceholder(state="y")]).get_input()
    with pytest.raises(StateError, match="'x' is a state"):
        source.data.any()
    with pytest.raises(InputError, match="'x' was built as a state"):
        source.tensor = Tensor(np.zeros((1, 4, 8, 8), "f4"))
