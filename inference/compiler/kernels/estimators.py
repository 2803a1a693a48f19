"""Kernels that loop on data: a thread for each row and tree, and one for each row of coupled probabilities."""

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import Kernel
from framefit.inference.compiler.plan import Live, NoKernel
from framefit.inference.compiler.views import View, quads
from framefit.inference.graph.estimators import EQUAL, GREATER, LESS, MISSING, TEST_BITS, Couple, Descend

_MOST_CLASSES = 128  # A thread holds two numbers for each in registers.


def plan_descend(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Descend)
    rows, roots, branches, thresholds = map(builder.view, core.inputs)
    kernel = Kernel(builder)
    kernel.read("feature", rows, {"row": [0], "column": [1]})
    kernel.read("root", roots, {"tree": [0]})
    kernel.read("branch", branches, {"place": [0], "quad": [1]})
    kernel.read("threshold", thresholds, {"place": [0]})
    kernel.write("result", place, {"row": [0], "tree": [1]})
    kernel.dispatch_grid(
        "descend",
        {"row": core.shape[0], "tree": core.shape[1]},
        {"LESS": LESS, "EQUAL": EQUAL, "GREATER": GREATER, "MISSING": MISSING, "TEST_BITS": TEST_BITS}
        | {"DEPTH": Live(core.primitive.depth)},
        operations=layer.operations,
        loop_iterations=core.primitive.depth + 1,
    )


def plan_couple(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Couple)
    couple, kernel = core.primitive, Kernel(builder)
    if couple.classes > _MOST_CLASSES:
        raise NoKernel(f"it couples the probabilities of more than {_MOST_CLASSES} classes")
    kernel.read("matrix", builder.view(core.inputs[0]), {"row": [0], "line": [1], "quad": [2]})
    kernel.write("result", place, {"row": [0], "quad": [1]})
    kernel.dispatch_grid(
        "couple",
        {"row": core.shape[0]},
        {"CLASSES": couple.classes, "SWEEPS": Live(couple.sweeps)},
        operations=layer.operations,
        loop_iterations=couple.sweeps * (2 * couple.classes + 3),
        quads=quads(couple.classes),
        tolerance=couple.tolerance,
    )
