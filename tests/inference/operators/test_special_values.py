"""Every elementwise operator at zero, infinity and NaN, beside its definition in NumPy."""

import math

import numpy as np
import onnx

from framefit.inference.operators.registry import OPERATORS
from support import floats, make_proto, run_model

SPECIAL = floats(0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 100, -100, 1e30, -1e30)
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


NUMPY_NAMES = "Abs Ceil Floor Round Sign Sqrt Reciprocal IsNaN IsInf Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh"
UNARY = {
    **{name: getattr(np, name.lower()) for name in NUMPY_NAMES.split()},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "Neg": np.negative,
    "Identity": np.positive,
    "Erf": erf,
    "Sigmoid": sigmoid,
    "IsInf<detect_negative=0>": np.isposinf,
    "IsInf<detect_positive=0>": np.isneginf,
    "Cast<to=9>": lambda x: x.astype(bool),
    "Cast<to=10>": lambda x: x.astype("f2"),
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x < 0, x * 0.01, x),
    "ThresholdedRelu": lambda x: np.where(x > 1, x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.maximum(x, 0) + np.minimum(np.expm1(x), 0),
    "Selu": lambda x: 1.0507010 * np.where(x > 0, x, 1.6732632 * np.expm1(x)),
    "Shrink": lambda x: np.where(np.abs(x) > 0.5, x, 0),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "HardSigmoid": lambda x: np.clip(x * 0.2 + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Swish": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Gelu": lambda x: x * 0.5 * (1 + erf(x / math.sqrt(2))),
    'Gelu<approximate="tanh">': lambda x: x * 0.5 * (1 + np.tanh(math.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
}
BINARY = {
    "Add": np.add,
    "Sum": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Mod<fmod=1>": np.fmod,
    "Mod": np.mod,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mean": lambda a, b: (a + b) / 2,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "SwiGLU": lambda a, b: a * sigmoid(a) * b,
    "GeGLU": lambda a, b: UNARY["Gelu"](a) * b,
}
PERIODIC = ("Sin", "Cos", "Tan")  # The manual says that these are rough far from zero.


def differences(backend, cases, feeds, constants=None, before=()):
    """Where each case differs. `cases` has each node's text, and the result of its definition."""
    nodes = [f"v{index} = {text}; f{index} = Cast<to=1>(v{index})" for index, text in enumerate(cases)]
    nodes.append(f"y = Concat<axis=0>({', '.join(f'f{index}' for index in range(len(cases)))})")
    proto = make_proto(";".join([*before, *nodes]), feeds, constants, onnx.defs.onnx_opset_version())
    outputs = run_model(proto, feeds, backend)[0].reshape(len(cases), -1)
    found = {}
    for (text, want), got in zip(cases.items(), outputs, strict=True):
        with np.errstate(all="ignore"):
            want = want.astype("f4")
            wrong = ~np.isclose(got, want, rtol=1e-4, atol=1e-6, equal_nan=True) | ((want == 0) & (np.abs(got) > 1e-30))
        if text.startswith(tuple(f"{name}(" for name in PERIODIC)):
            wrong &= np.abs(SPECIAL) != 1e30
        if wrong.any():
            rows = np.stack([*feeds.values(), got, want], 1)[wrong]
            found[text] = [f"{row[:-2]} gives {row[-2]}, not {row[-1]}" for row in rows]
    return found


def defined(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*(np.asarray(each, np.float32) for each in arguments))


def test_the_tables_have_every_elementwise_operator():
    tested = {name.partition("<")[0] for name in UNARY | BINARY} | {"Clip", "Where"}
    modules = ("elementwise", "mathematics")
    own = {name for name, each in OPERATORS.items() if each.function.__module__.endswith(modules)}
    on_bits = {name for name in own if name.startswith("Bit")} | {"And", "Or", "Xor", "Not"}
    assert own - tested - on_bits == {"CastLike"}


def test_one_operand(backend):
    cases = {f"{name}(x)": defined(function, SPECIAL) for name, function in UNARY.items()}
    assert differences(backend, cases, {"x": SPECIAL}) == {}


def test_two_operands(backend):
    a, b = (each.ravel() for each in np.meshgrid(SPECIAL, SPECIAL))
    cases = {f"{name}(a, b)": defined(function, a, b) for name, function in BINARY.items()}
    cases["Where(less, a, b)"] = np.where(a < b, a, b)
    cases["Where(less, b, a)"] = np.where(a < b, b, a)
    cases["Sub(a, a)"], cases["Div(a, a)"] = defined(np.subtract, a, a), defined(np.divide, a, a)
    cases["Equal(a, a)"] = defined(np.equal, a, a)
    assert differences(backend, cases, {"a": a, "b": b}, before=["less = Less(a, b)"]) == {}


def test_constant_operands(backend):
    """A driver sees these as literals, and may reason that anything times zero is zero."""
    numbers = {"zero": 0, "inf": np.inf, "nan": np.nan, "low": -np.inf, "half": 0.5, "root": -0.5, "cube": -3, "two": 2}
    cases = {}
    for name in ("Add", "Mul", "Div", "Pow", "Max", "Less"):
        for label in numbers if name == "Pow" else ("zero", "inf", "nan"):
            cases[f"{name}(x, k_{label})"] = defined(BINARY[name], SPECIAL, numbers[label])
            cases[f"{name}(k_{label}, x)"] = defined(BINARY[name], numbers[label], SPECIAL)
    cases["Pow(x, k_half)"] = defined(np.sqrt, SPECIAL)
    cases["Where(negative, k_zero, x)"] = np.where(SPECIAL < 0, 0, SPECIAL)
    for low, high in ("zero", "two"), ("low", "inf"), ("nan", "two"), ("zero", "nan"):
        cases[f"Clip(x, k_{low}, k_{high})"] = defined(np.clip, SPECIAL, numbers[low], numbers[high])
    constants = {f"k_{label}": np.float32(number) for label, number in numbers.items()}
    assert differences(backend, cases, {"x": SPECIAL}, constants, ["negative = Less(x, k_zero)"]) == {}
