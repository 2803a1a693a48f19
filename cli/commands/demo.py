"""`framefit demo`"""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.options import Options, parse_providers, with_options
from framefit.cli.playing import play
from framefit.demos import DEMOS
from framefit.engine.core.spelling import suggestion
from framefit.inference import InputError

_CAMERA_FPS = 30
_ALSO_FOR = {"--source": "lens", "--model": "talk"}
_STYLE = "Only for the style demo"
_Range = Annotated[
    str | None,
    typer.Option(metavar="0..1|-1..1|0..255", help="By default from metadata, or a guess.", rich_help_panel=_STYLE),
]


@with_options
def demo(
    name: Annotated[str | None, typer.Argument(help="With none, the demos are listed.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="FILE|camera", help="A picture, a video or a camera, for style and lens.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="ONNX|FOLDER", help="A network for style, or a language model for talk.")
    ] = None,
    input_range: _Range = None,
    output_range: _Range = None,
    *,
    options: Options,
) -> None:
    """Run a demo."""
    if name is None:
        typer.echo("\n".join(f"{each:8}{about}" for each, about in DEMOS.items()))
        return
    if name not in DEMOS:
        raise InputError(f"There is no demo {name!r}. The demos are: {', '.join(DEMOS)}.{suggestion(name, DEMOS)}")
    setup = import_module(f"framefit.demos.{name}").setup
    given = {"source": source, "model": model, "input_range": input_range, "output_range": output_range}
    flags = [f"--{key.replace('_', '-')}" for key, value in given.items() if value is not None]
    if name == "style":
        if model is None and (input_range or output_range):
            raise InputError(f"{flags[-1]} describes the network of --model, and there is none.")
        setup = partial(setup, **given)
    elif name == "talk" and flags == ["--model"]:
        setup = partial(setup, model=model)
    elif name == "lens" and flags in ([], ["--source"]):
        setup = partial(setup, source=source or "camera", fits_window=options.size is None)
        options = replace(options, fps=_CAMERA_FPS if options.fps is None else options.fps)
    elif flags:
        flag = next(each for each in flags if _ALSO_FOR.get(each) != name)
        raise InputError(
            f"{flag} is only for the style {f'and {_ALSO_FOR[flag]} demos' if flag in _ALSO_FOR else 'demo'}."
        )
    elif name == "swarm":
        if options.budget:
            raise InputError("The swarm takes a whole step in every frame, so it has no budget.")
        setup = partial(setup, backend=options.backend or "auto", providers=parse_providers(options.providers))
    play(name, setup, options)
