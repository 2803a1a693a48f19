import math

import numpy as np
import pytest

from framefit.engine.vision.smoothing import OneEuroFilter
from framefit.inference import InputError


def filtered(values, **settings):
    smooth = OneEuroFilter(**settings)
    return np.array([smooth(each, 1 / 30) for each in values])


def test_a_step_goes_the_share_of_the_way_that_the_paper_gives():
    def share(cutoff):
        return 1 / (1 + 30 / (math.tau * cutoff))

    speed = share(2) * 30
    assert filtered([0, 1], min_cutoff=3, beta=0.5, speed_cutoff=2)[1] == pytest.approx(share(3 + 0.5 * speed))


def test_it_steadies_what_rests_and_keeps_up_with_what_moves():
    truth = np.stack([np.zeros(200), np.arange(200) / 10], 1)
    noise = np.random.default_rng(0).normal(0, 0.002, truth.shape)
    resting, moving = (filtered(truth + noise, beta=10) - truth)[50:].T
    assert resting.std() < 0.001
    assert 0 < -moving.mean() < 1 / (math.tau * 10)  # At any speed, the lag is under that.
    assert np.abs(filtered(truth + noise) - truth)[50:, 1].min() > 0.4


def test_a_lost_value_passes_and_spoils_nothing_after_it():
    values = [[0, 1], [np.nan, 1], [7, 1], [7, 1]]
    np.testing.assert_array_equal(filtered(values), values)


def test_mistakes_are_named():
    smooth = OneEuroFilter()
    smooth([1, 2], 0)
    with pytest.raises(InputError, match="Reset it first"):
        smooth([1, 2, 3], 0.1)
    with pytest.raises(InputError, match="seconds from 0 up"):
        smooth([1, 2], -1)
    with pytest.raises(InputError, match="min_cutoff is above 0"):
        OneEuroFilter(0)
    smooth.reset()
    assert smooth(5, 0.1) == 5
