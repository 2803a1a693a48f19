"""Kernels give the same answers on drivers that take every liberty that GLSL allows them."""

import re

import numpy as np
import pytest

from framefit import shaders
from framefit.inference import Tensor, texture_to_tensor
from framefit.inference.base.steps import gathered
from framefit.inference.compiler import staging
from support import check_against_oracle, floats, ints, make_proto, normal, run_model, texture_of

# Reciprocals and roots are some units off in the last place, halves are cut short, and all that is undefined is 7.
LIBERTIES = """
uniform int NONE;  // Zero, but the compiler cannot know.
vec4 nudged(vec4 a) {
    ivec4 exponent = (floatBitsToInt(a) >> 23) & 255;
    return mix(a, intBitsToFloat(floatBitsToInt(a) + NONE + %d), lessThan(uvec4(exponent - 2), uvec4(252)));
}
vec4 rough_inverse(vec4 a) { return nudged(1.0 / a); }
vec4 rough_sqrt(vec4 a) { return mix(nudged(sqrt(a)), vec4(7), lessThan(a, vec4(0))); }
vec4 rough_log(vec4 a) { return mix(log(a), vec4(7), lessThanEqual(a, vec4(0))); }
vec4 rough_log2(vec4 a) { return mix(log2(a), vec4(7), lessThanEqual(a, vec4(0))); }
uint rough_packHalf2x16(vec2 a) { return packHalf2x16(uintBitsToFloat(floatBitsToUint(a) & ~0x1fffu)); }
"""


def roughened(source: str, units: int) -> str:
    def by_inverse(function: re.Match) -> str:
        changed, count = re.subn(r" / (vec4\([^()]*\)|\w+)", r" * rough_inverse(\1)", function[0])
        assert count
        return changed

    source = re.sub(r"(?ms)^vec4 op_divide\(.*?$|^vec4 op_exact_(?:divide|sqrt)\(.*?^}", by_inverse, source)
    source = re.sub(r"(?<=common_area) / (\([^()]*\))", r" * rough_inverse(vec4\1).x", source)
    source = re.sub(r"\b(sqrt|log|log2|packHalf2x16)\(", r"rough_\1(", source)
    return source.replace("uniform int FIRST_GROUP;", f"uniform int FIRST_GROUP;{LIBERTIES % units}")


@pytest.fixture(params=[0, -2, 2], ids=["reciprocal", "low", "high"])
def rough(request, monkeypatch):
    render = shaders.render

    def render_roughly(template, **variables):
        source = render(template, **variables)
        return roughened(source, request.param) if "FIRST_GROUP" in source else source

    monkeypatch.setattr(shaders, "render", render_roughly)


WHOLE = np.arange(1, 257, dtype="f4")
PAIRS = {"a": WHOLE[:, None] * WHOLE, "b": WHOLE}
STEPS = {
    "floor": ("q = Div(a, b); y0 = Floor(q); y1 = Ceil(q)", {"a": WHOLE, "b": WHOLE}),
    "index": (
        "q = Div(a, b); i = Cast<to=7>(q); y0 = Gather(table, i); r = Sub(end, q); j = Cast<to=7>(r);"
        "y1 = Gather(table, j)",
        {**PAIRS, "table": normal(258), "end": floats(257)},
    ),
    "tie": ("y = QuantizeLinear(a, b)", {"a": (WHOLE[:, None] - 0.5) * WHOLE, "b": WHOLE}),
    "order": ("q = Div(a, b); v, y = TopK(q, k)", {"a": 3 * WHOLE, "b": WHOLE}),
}


def check_step(name: str) -> None:
    check_against_oracle("gpu", *STEPS[name], {"k": ints(256)})


@pytest.mark.parametrize("name", STEPS)
def test_a_step_after_a_quotient_is_right(rough, name):
    check_step(name)


@pytest.mark.parametrize("name", STEPS)
def test_with_its_own_quotients_such_a_driver_is_wrong(rough, name, monkeypatch):
    monkeypatch.setattr(staging, "values_to_round_exactly", lambda *_: gathered([]))
    with pytest.raises(AssertionError, match=r"not equal|Not equal"):
        check_step(name)


def on_gpu(body: str, **feeds: np.ndarray) -> list[np.ndarray]:
    return run_model(make_proto(body, feeds), feeds, "gpu")


def test_quotients_and_roots_are_right_to_the_last_bit(rough):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-2, 2, (2, 50_000)) * 2.0 ** rng.integers(-50, 50, (2, 50_000))).astype("f4")
    edges = floats(0, 1, np.nextafter(np.float32(1), 0), np.nextafter(np.float32(1), 2), 4, -3, np.inf, np.nan)
    a, b = np.append(a, np.repeat(edges, len(edges))), np.append(b, np.tile(edges, len(edges)))
    quotients, roots = on_gpu("y0 = Div(a, b); y1 = Sqrt(a)", a=a, b=b)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(quotients, a / b)
        np.testing.assert_array_equal(roots, np.sqrt(a))


def test_a_quotient_of_one_stays_inside_a_domain(rough):
    check_against_oracle("gpu", "q = Div(a, b); y = Acos(q)", {"a": WHOLE, "b": WHOLE})


def test_an_overlap_of_just_the_threshold_is_kept(rough):
    """Each pair of boxes shares half of its union."""
    boxes = np.array([[1000 * n, 0, 1000 * n + side * n, 1] for n in range(1, 200) for side in (2, 1)], "f4")
    feeds = {"boxes": boxes[None], "scores": np.linspace(1, 0.5, len(boxes), dtype="f4")[None, None]}
    constants = {"most": ints(len(boxes)), "iou": floats(0.5)}
    check_against_oracle("gpu", "y = NonMaxSuppression(boxes, scores, most, iou)", feeds, constants)


def test_sums_and_products_before_a_step_are_not_fused_or_regrouped():
    """Adding a large number and taking it away rounds, and 0.7 times 10 is 7 only once it is rounded."""
    body = "s = Add(x, large); d = Sub(s, large); y0 = Floor(d); p = Mul(tens, part); e = Sub(p, whole); y1 = Floor(e)"
    feeds = {"x": 9 * normal(256), "tens": 10 * WHOLE, "whole": 7 * WHOLE}
    check_against_oracle("gpu", body, feeds, {"large": floats(3 << 22), "part": floats(0.7)}, tolerance=0)


def test_roots_logarithms_and_powers_outside_their_domains(rough):
    a = np.repeat(floats(-2, -1, 0, 1, 2), 7)
    b = np.tile(floats(-1, 0, 0.5, 2, 3, np.inf, -np.inf), 5)
    found = on_gpu("y0 = Sqrt(a); y1 = Log(a); y2 = Pow(a, b); y3 = Atanh(a)", a=a, b=b)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, [np.sqrt(a), np.log(a), a**b, np.arctanh(a)], rtol=1e-5)


def test_halves_are_rounded_to_the_nearest_and_ties_to_even(rough):
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f4")
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), floats(1e9, np.inf, np.nan)])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(on_gpu("h = Cast<to=10>(x); y = Cast<to=1>(h)", x=x)[0], x.astype("f2"))


def test_floats_out_of_range_become_the_nearest_integer():
    x = floats(np.nan, np.inf, -np.inf, 3e9, 2**31, 2**32, -1.5, 1.5)
    signed, unsigned = on_gpu("y0 = Cast<to=6>(x); y1 = Cast<to=12>(x)", x=x)
    assert signed.tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, 2**31 - 1, 2**31 - 1, -1, 1]
    assert unsigned.tolist() == [0, 2**32 - 1, 2**31, 3 * 10**9, 2**31, 2**32 - 1, 2**32 - 1, 1]


@pytest.mark.parametrize("dtype", ["i4", "u4", "i1"])
def test_integer_division_by_zero_and_of_negatives_is_as_on_the_cpu(dtype):
    numbers = np.array([0, 1, 2, 7, -1, -2, -7, np.iinfo(dtype).min, np.iinfo(dtype).max]).astype(dtype)
    feeds = {"a": numbers[:, None], "b": numbers}
    proto = make_proto("y0 = Div(a, b); y1 = Mod(a, b); y2 = Mod<fmod=1>(a, b)", feeds)
    found = np.array(run_model(proto, feeds, "gpu"))
    np.testing.assert_array_equal(found, run_model(proto, feeds, "cpu"))
    assert not found[..., 0].any()


def test_nan_in_a_texture_becomes_the_integer_zero(gpu):
    texture = texture_of(gpu, floats(np.nan, np.inf, -np.inf, 2).reshape(1, 1, 4))
    tensor = Tensor(np.ones((1, 4, 1, 1), "i2"))
    texture_to_tensor(texture, tensor)
    texture.release()
    assert tensor.numpy().ravel().tolist() == [0, 32767, -32768, 2]
