"""Trying a few recipes for each convolution and matrix product of a model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from framefit.inference.compiler.kernels.recipes import problem_key, ranked_recipes
from framefit.inference.compiler.kernels.tiles import Recipe
from framefit.inference.compiler.problem import Problem
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.measuring.timing import device_seconds
from framefit.inference.model.model import Model
from framefit.inference.tensors.inputs import Inputs
from framefit.inference.worker import Worker, runner_of

_CHALLENGERS, _ROUNDS = 5, 9
_CLEAR_WIN = 0.95  # A smaller gain may be noise.

_Layers = dict[str, tuple[Problem, Callable[[], None]]]


@dataclass(frozen=True)
class Outcome:
    recipe: str
    share: float  # Of the default's time.


def tune(
    gpu: Gpu, model: Model, inputs: Inputs, precision: str, on_round: Callable[[int, int], object]
) -> dict[str, Outcome]:
    """The best recipe for each problem. Each round loads the model with other recipes, and races it layer by layer."""
    precision = precision if gpu.takes_halves() else "float32"
    with _loaded(gpu, model, inputs, precision, {}) as defaults:
        lists = {
            key: _varied(ranked_recipes(p, gpu.record, precision == "float16")) for key, (p, _) in defaults.items()
        }
        best = {key: Outcome(str(recipes[0]), 1) for key, recipes in lists.items()}
        rounds = min(_CHALLENGERS, max(map(len, lists.values()), default=1) - 1)
        for index in range(1, rounds + 1):
            on_round(index, rounds)
            picks = {key: str(recipes[index]) for key, recipes in lists.items() if index < len(recipes)}
            with _loaded(gpu, model, inputs, precision, picks) as challengers:
                for key in picks.keys() & challengers.keys():
                    race = {"default": defaults[key][1], "challenger": challengers[key][1]}
                    # It must win twice, and the worse of the two counts.
                    first = _share(gpu, race)
                    share = max(first, _share(gpu, race)) if first < _CLEAR_WIN else first
                    if share < min(_CLEAR_WIN, best[key].share):
                        best[key] = Outcome(picks[key], share)
    return best


def _share(gpu: Gpu, race: Mapping[str, Callable[[], None]]) -> float:
    seconds = device_seconds(gpu, race, _ROUNDS)
    return seconds["challenger"] / seconds["default"]


def _varied(recipes: list[Recipe]) -> list[Recipe]:
    """The likeliest of each kind comes before the second likeliest of any."""
    firsts: dict[object, Recipe] = {}
    for recipe in recipes:
        firsts.setdefault((type(recipe.tile), recipe.parts > 1, recipe.winograd is not None), recipe)
    return list(dict.fromkeys([*firsts.values(), *recipes]))


@contextmanager
def _loaded(gpu: Gpu, model: Model, inputs: Inputs, precision: str, picks: Mapping[str, str]) -> Iterator[_Layers]:
    device, gpu.record = gpu.record, replace(gpu.record, tuned=picks)
    try:
        worker = Worker(model, "gpu", context=gpu.context, precision=precision)
        worker.schedule(inputs).flush_schedule(blocking=True)
    finally:
        gpu.record = device
    with worker:
        program = runner_of(worker).program
        assert program is not None
        yield {
            problem_key(problem, precision == "float16"): (problem, run)
            for planned, run in program.layer_runners().items()
            if (problem := planned.dispatches[-1].problem) is not None
        }
