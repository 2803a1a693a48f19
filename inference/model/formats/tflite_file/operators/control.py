"""Operators that run other subgraphs."""

import numpy as np

from framefit.inference.base.steps import Steps
from framefit.inference.model.formats.tflite_file.expressions import Body, Value, calls, placeholder, reshape
from framefit.inference.model.formats.tflite_file.records import Subgraph
from framefit.inference.model.formats.tflite_file.registry import Run, translates


@translates("STABLEHLO_COMPOSITE")
def composite(*inputs: Value, decomposition_subgraph: Subgraph, run: Run) -> Steps[list[Value]]:
    return run(decomposition_subgraph, inputs)


@translates("IF")
def choose(
    condition: Value, *inputs: Value, then_subgraph: Subgraph, else_subgraph: Subgraph, run: Run
) -> Steps[list[Value]]:
    first = Body([], (yield from run(then_subgraph, inputs)), list(inputs))
    second = Body([], (yield from run(else_subgraph, inputs)), list(inputs))
    return calls("If", condition, dtypes=[each.dtype for each in first.outputs], then_branch=first, else_branch=second)


@translates("WHILE")
def loop(*inputs: Value, cond_subgraph: Subgraph, body_subgraph: Subgraph, run: Run) -> Steps[list[Value]]:
    """What the body hands on as it is, such as weights, stays outside it, and so stays constant."""
    pairs = zip(body_subgraph.inputs, body_subgraph.outputs, strict=True)
    carried = {index: placeholder(inputs[index].dtype) for index, (old, new) in enumerate(pairs) if old is not new}
    (starts,) = yield from run(cond_subgraph, inputs)
    after = yield from run(body_subgraph, [carried.get(index, each) for index, each in enumerate(inputs)])
    (goes_on,) = yield from run(cond_subgraph, after)
    body = Body(
        [placeholder(np.int64, ()), placeholder(bool, ()), *carried.values()],
        [reshape(goes_on, []), *(after[index] for index in carried)],
        list(inputs),
    )
    first = [inputs[index] for index in carried]
    last = calls("Loop", None, reshape(starts, []), *first, dtypes=[each.dtype for each in first], body=body)
    return list((dict(enumerate(inputs)) | dict(zip(carried, last, strict=True))).values())
