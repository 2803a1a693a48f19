"""The operators of `ai.onnx.ml` that prepare numeric features: scaling, filling in, choosing and encoding."""

import math

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import cast, concat, gather, iota, pad, reshape
from framefit.inference.graph.reductions import reduce
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.elementwise import absolute, where
from framefit.inference.operators.estimators import Floats, Integers, as_rows, numbers
from framefit.inference.operators.registry import one_of, operator


def _for_each_feature(name: str, given: Floats, x: Value) -> Value:
    """One number may serve for all."""
    if x.rank not in (1, 2) and len(given) != 1:
        raise ModelError(f"it takes a row of features for each sample, not {x}")
    return constant(numbers(name, given, x.dtype, x.shape[-1], 1))


def _matches(x: Value, keys: Array) -> Value:
    """Here NaN equals NaN."""
    same = call("equal", x, constant(keys, x.dtype))
    return same | (call("isnan", x) & constant(np.isnan(keys))) if np.isnan(keys).any() else same


@operator("ai.onnx.ml.Scaler")
def scaler(x: Value, *, offset: Floats = (0,), scale: Floats = (1,)) -> Value:
    x = x if x.dtype == np.float64 else cast(x, np.float32)
    return cast((x - _for_each_feature("offset", offset, x)) * _for_each_feature("scale", scale, x), np.float32)


@operator("ai.onnx.ml.Normalizer")
def normalizer(x: Value, *, norm: str = "MAX") -> Value:
    one_of("norm", norm, "MAX", "L1", "L2")
    rows = as_rows(x)
    if norm == "L2":
        size = call("sqrt", reduce("add", rows * rows, [1]))
    else:
        size = reduce("add", absolute(rows), [1]) if norm == "L1" else reduce("maximum", rows, [1])
    return reshape(where(call("equal", size, 0), rows, rows / size), x.shape)


@operator("ai.onnx.ml.Binarizer")
def binarizer(x: Value, *, threshold: float = 0.0) -> Value:
    return cast((x if x.dtype.kind == "f" else cast(x, np.float32)) > threshold, x.dtype)


@operator("ai.onnx.ml.Imputer")
def imputer(
    x: Value,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Integers = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    if x.dtype.kind == "f":
        missing, fills = replaced_value_float, _for_each_feature("imputed_value_floats", imputed_value_floats, x)
    else:
        missing, fills = replaced_value_int64, _for_each_feature("imputed_value_int64s", imputed_value_int64s, x)
    return where(_matches(x, np.asarray(missing)), fills, x)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def feature_extractor(x: Value, indices: Value) -> Value:
    if indices.dtype.kind not in "iu":
        raise ModelError(f"its indices must be integers, not {indices}")
    return gather(reshape(x, (1, x.size)) if x.rank == 1 else x, reshape(indices, (indices.size,)), -1)


@operator("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(first: Value, *rest: Value, inputdimensions: Integers) -> Value:
    """Each input is cut or padded to its width."""
    widths = numbers("inputdimensions", inputdimensions, np.int64, 1 + len(rest)).tolist()
    rows = (as_rows(x if x.rank < 2 else reshape(x, (x.shape[0], math.prod(x.shape[1:])))) for x in (first, *rest))
    return concat([pad(x, {1: (0, width - x.shape[1])}) for x, width in zip(rows, widths, strict=True)], 1)


@operator("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(x: Value, *, cats_int64s: Integers = (), zeros: int = 1) -> Value:
    """Without `zeros` an unknown category is an error, which a shader cannot raise. It gives a row of NaN."""
    if not (categories := numbers("cats_int64s", cats_int64s, np.int64)).size:
        raise ModelError("it has no categories")
    flags = cast(_matches(reshape(cast(x, np.int64), (*x.shape, 1)), categories), np.float32)
    return flags if zeros else where(reduce("maximum", flags, [x.rank]) > 0, flags, np.nan)


@operator("ai.onnx.ml.LabelEncoder")
def label_encoder(
    x: Value,
    *,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",
    default_tensor: Array | None = None,
    keys_floats: Floats = (),
    keys_int64s: Integers = (),
    keys_tensor: Array | None = None,
    values_floats: Floats = (),
    values_int64s: Integers = (),
    values_tensor: Array | None = None,
) -> Value:
    """`default_string` goes only with values that are strings, which are refused."""
    keys = numbers("keys", keys_floats or keys_int64s if keys_tensor is None else keys_tensor, x.dtype)
    if not keys.size:
        raise ModelError("it has no keys")
    dtype = values_tensor.dtype if values_tensor is not None else np.dtype(np.float32 if values_floats else np.int64)
    given = values_floats or values_int64s if values_tensor is None else values_tensor
    default = [default_float if dtype.kind == "f" else default_int64] if default_tensor is None else default_tensor
    table = np.concatenate(
        [numbers("default", np.ravel(default), dtype, 1), numbers("values", given, dtype, keys.size)]
    )
    # Of keys that repeat, the last counts.
    places = where(_matches(reshape(x, (*x.shape, 1)), keys), iota(keys.size, dtype=np.int32) + 1, 0)
    return gather(constant(table), reshape(reduce("maximum", places, [x.rank]), x.shape), 0)
