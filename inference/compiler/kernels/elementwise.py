"""Elementwise expressions, and copies between layouts."""

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import Coordinates, Kernel, extent_of, memory_order
from framefit.inference.compiler.views import View, quads


def plan_elementwise(builder: Builder, layer: Layer, place: View) -> None:
    operands = [builder.view(each).broadcast(place.shape) for each in layer.operands if each.uniform is None]
    coordinates = _coordinates(place, operands)
    kernel = Kernel(builder)
    kernel.finish(layer, place, coordinates)
    kernel.dispatch_grid("elementwise", _grid(place, coordinates), operations=layer.operations, copies=False)


def copy(builder: Builder, source: View, place: View) -> View:
    coordinates = _coordinates(place, [source])
    kernel = Kernel(builder)
    kernel.read("source", source, coordinates)
    kernel.write("result", place, coordinates)
    kernel.dispatch_grid("elementwise", _grid(place, coordinates), copies=True)
    return place


def _coordinates(place: View, operands: list[View]) -> Coordinates:
    """Walk the result in the order of its memory, with quads along as many axes as every view can merge."""
    order = memory_order(place)
    if place.padded_axis is not None and place.shape[place.padded_axis] == 1:
        return {"row": order, "quad": [place.padded_axis]}
    split = min(
        start for start in range(len(order) + 1) if all(len(v.runs(order[start:])) < 2 for v in (place, *operands))
    )
    return {"row": order[:split], "quad": order[split:]}


def _grid(place: View, coordinates: Coordinates) -> dict[str, int]:
    return {"row": extent_of(place, coordinates["row"]), "quad": quads(extent_of(place, coordinates["quad"]))}
