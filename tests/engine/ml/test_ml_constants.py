"""Inputs that are fixed at the build."""

import numpy as np
import pytest

from framefit.engine import InputPlaceholder, MLComponent
from framefit.inference import InputError, Tensor
from support import built, ints, make_model

MODEL = make_model("t = Tile(x, times); y = Mul(t, gain)", {"x": (2,), "times": ints(1), "gain": (1,)})


def test_a_constant_decides_a_shape_until_the_next_build(app, backend):
    times = InputPlaceholder("times", constant=2.0)
    ml = built(app, MODEL, backend=backend, placeholders=[times, InputPlaceholder("gain", constant=[3])])
    for count in (2, 3):
        times.constant = 3
        ml.get_input("x").data[...] = 1, 2
        ml.run_immediate(True)
        assert ml.get_output().data.tolist() == [3, 6] * count
        ml.build()
        ml.wait_on_loading()
    with pytest.raises(ValueError, match="read-only"):
        times.data[...] = 1
    with pytest.raises(InputError, match="'times' was built as a constant"):
        times.tensor = Tensor(ints(1))
    with pytest.raises(InputError, match="constant is a number"):
        times.constant = "two"


@pytest.mark.parametrize(
    ("value", "message"), [(1.5, "cannot hold"), (np.nan, "cannot hold"), ([1, 2], "not fit"), (None, "a constant")]
)
def test_a_constant_that_does_not_suit_fails_the_load(app, value, message):
    ml = MLComponent(MODEL, placeholders=[InputPlaceholder("times", constant=value)])
    app.scene.create_object().add_component(ml).wait_on_loading()
    assert message in str(ml.error) and "'times'" in str(ml.error)
