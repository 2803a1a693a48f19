"""Sorting, compacting, scattering and suppression, at sizes that take several passes."""

import numpy as np

from support import assert_same, check_against_oracle, floats, ints, make_proto, normal, run_model

RNG = np.random.default_rng


def test_the_first_in_order_are_numpys_among_ties_and_special_values(family):
    x = RNG(0).choice(floats(np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5), (3, 101))
    feeds = {"x": x, "n": RNG(1).choice(np.array([-(2**31), 2**31 - 1, -1, 0, 7], "i4"), (3, 101))}
    proto = make_proto(
        "a, y0 = TopK(x, all); b, y1 = TopK<largest=0>(n, some)", feeds, {"all": ints(101), "some": ints(21)}
    )
    assert_same(run_model(proto, feeds, "gpu"), run_model(proto, feeds, "cpu"))


def test_nonzero_through_two_levels_of_tallies(target):
    check_against_oracle(target, "y = NonZero(x)", {"x": RNG(0).random(64 * 64 + 67) < 0.3})


def test_a_scatter_whose_threads_have_several_rows_and_repeated_updates(target):
    feeds = {"x": normal(9001), "i": RNG(0).integers(-9001, 9001, 60)[RNG(1).integers(0, 60, 120)], "u": normal(120)}
    check_against_oracle(target, 'y0 = ScatterElements(x, i, u); y1 = ScatterElements<reduction="add">(x, i, u)', feeds)


def test_suppression_of_many_classes_with_none_few_and_all_passing(target):
    """With so many rows, a software renderer's threads take several turns."""
    corners = 9 * RNG(0).random((2, 201, 2), "f4")
    scores = RNG(1).random((2, 42, 201), "f4") + np.linspace(-0.6, 0.6, 42, dtype="f4")[:, None]
    feeds = {"boxes": np.concatenate([corners, corners + 1], 2), "scores": scores}
    limits = {"most": ints(110), "iou": floats(0.2), "least": floats(0.5)}
    check_against_oracle(target, "y = NonMaxSuppression(boxes, scores, most, iou, least)", feeds, limits)
