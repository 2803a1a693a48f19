"""Having helpers compile passes, so that a frame finds them in the driver's cache."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial

from framefit.engine.following.passes import Pass, Shader, Use, sampled
from framefit.inference.embedding import (
    Asked,
    Command,
    CompileAhead,
    Converter,
    Gpu,
    Rehearsal,
    Steps,
    Work,
    is_released,
)

_Variant = tuple[Shader, Rehearsal]  # The rehearsal lacks its sources, which a helper's thread renders.


class _Variants:
    """One for each context."""

    def __init__(self, gpu: Gpu) -> None:
        self.asked: dict[_Variant, Asked] = {}


def warm_up(gpu: Gpu, rehearsal: Callable[[], Iterable[Command]]) -> Steps[None]:
    """Go through the commands twice: to tell helpers what to compile, and then to draw. Blocking steps only draw."""
    ahead, variants = gpu.service(CompileAhead), gpu.service(_Variants)
    wanted: dict[_Variant, None] = {}
    for command in rehearsal() if ahead.is_on else ():
        if (uses := _uses(command)) is None:
            return
        wanted |= dict.fromkeys(_variant(gpu, use) for use in uses)
        yield 0
    yield from ahead.templates(each for shader, _ in wanted for each in (shader.vertex, shader.fragment))
    for variant in wanted:
        if ahead.is_on and variant not in variants.asked:
            variants.asked[variant] = ahead.ask(partial(_with_sources, *variant))
    for variant in wanted:
        if variant in variants.asked:
            yield from ahead.outcome(variants.asked[variant])
    for command in rehearsal():
        assert isinstance(command, Work)
        if _uses(command) is None:
            return
        with ahead.first_use() if wanted and ahead.is_on else nullcontext():
            command.submit(0, 1)
            gpu.submit_queued()
        yield 0


def _uses(command: Command) -> list[Use] | None:
    """None if it reads a texture that has been released, as a script may do between steps."""
    uses = list(command.uses) if isinstance(command, Pass) else []
    pictures = (sampled(value) for use in uses for value in use.uniforms.values())
    return None if any(each and is_released(each[0]) for each in pictures) else uses


def _variant(gpu: Gpu, use: Use) -> _Variant:
    kind_of = gpu.service(Converter).kind_of
    pictures = ((name, sampled(value)) for name, value in use.uniforms.items())
    return use.shader, Rehearsal(
        "",
        target=kind_of(use.target.texture),
        pictures=tuple((name, kind_of(each[0]), each[1]) for name, each in pictures if each),
        tests_depth=use.tests_depth,
        layouts=use.layouts,
    )


def _with_sources(shader: Shader, rehearsal: Rehearsal) -> Rehearsal:
    return rehearsal._replace(vertex=shader.sources[0], source=shader.sources[1])
