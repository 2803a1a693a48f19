"""The ways to compute a convolution, in the order in which they are likely to be fast on each kind of device."""

import math
from collections.abc import Iterator
from dataclasses import replace

from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.kernels import hardware_costs, software_costs
from framefit.inference.compiler.kernels.tiles import Recipe
from framefit.inference.compiler.kernels.winograd import Winograd
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import quads

_FEWEST_WINOGRAD_CHANNELS = {KernelFamily.SOFTWARE: 48, KernelFamily.HARDWARE: 128}
# The least and the most for the temporaries of a band: enough to be worth its dispatches, and near the cache.
_WINOGRAD_BYTES = {KernelFamily.SOFTWARE: (1 << 20, 8 << 20), KernelFamily.HARDWARE: (8 << 20, 48 << 20)}


def problem_key(problem: Problem, halves: bool) -> str:
    return problem.name + " float16" * halves


def choose_recipe(problem: Problem, device: DeviceRecord, halves: bool) -> Recipe:
    """A stored name only picks among the recipes that are valid, so a stale or damaged one does no harm."""
    recipes, tuned = ranked_recipes(problem, device, halves), device.tuned.get(problem_key(problem, halves))
    return next((each for each in recipes if str(each) == tuned), recipes[0]) if tuned else recipes[0]


def ranked_recipes(problem: Problem, device: DeviceRecord, halves: bool) -> list[Recipe]:
    costs = _costs(problem, device, halves)
    return sorted(costs, key=costs.__getitem__)


def pays_to_inline(problem: Problem, device: DeviceRecord, halves: bool) -> bool:
    """Whether computing the input as it is loaded costs less than a dispatch of its own."""
    assert problem.inlined is not None
    model = software_costs if device.family is KernelFamily.SOFTWARE else hardware_costs
    loads, weights = problem.inlined
    # A depthwise layer's own kernel shares its loads among neighbours.
    alone = model.pass_cost(
        problem.batch * math.prod(problem.input_size) * quads(problem.inputs), 4 if weights else loads
    )
    together, apart = (min(_costs(each, device, halves).values()) for each in (problem, replace(problem, inlined=None)))
    return bool(together <= alone + apart)


def _costs(problem: Problem, device: DeviceRecord, halves: bool) -> dict[Recipe, float]:
    model = software_costs if device.family is KernelFamily.SOFTWARE else hardware_costs
    if problem.depthwise:
        return dict(model.depthwise_costs(problem))
    costs = dict(model.costs(problem, device))
    for winograd in _winograds(problem, device, halves):
        tiles = winograd.band_tiles * winograd.positions
        transforms = model.pass_cost(tiles * quads(problem.inputs), 1)
        transforms += model.pass_cost(tiles * quads(problem.outputs), 1)
        for recipe, cost in model.costs(winograd.products, device, repeats=winograd.bands):
            if recipe.parts == 1:
                costs[replace(recipe, winograd=winograd)] = cost + winograd.bands * transforms
    return costs


def _winograds(problem: Problem, device: DeviceRecord, halves: bool) -> Iterator[Winograd]:
    window = problem.window
    suits = (
        window.strides == window.dilations == (1, 1)
        and problem.channel_groups == 1
        and problem.weights.array is not None
    )
    if not suits or min(problem.inputs, problem.outputs) < _FEWEST_WINOGRAD_CHANNELS[device.family]:
        return
    least, most = _WINOGRAD_BYTES[device.family]
    room = min(max(problem.spare_bytes, least), most, device.storage_block_bytes)
    for points in (4,) if halves else (4, 6):  # Six points magnify rounding more than halves can bear.
        weight_bytes = 4 * points**2 * (problem.inputs + 3) * (problem.outputs + 127)
        if 1 < max(window.size) < points and weight_bytes <= device.storage_block_bytes:
            yield Winograd.within(problem, points, room)
