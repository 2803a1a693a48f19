"""Running a scene, or a whole program, from the command line."""

from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import typer

from framefit.cli.options import Options, WindowKind
from framefit.cli.player import Player
from framefit.cli.recording import check_recording
from framefit.cli.results import SCREENSHOT_FORMATS
from framefit.cli.saving import check_destination
from framefit.engine import App
from framefit.engine.host import hosting
from framefit.engine.scripting.programs import run_program, watch_program
from framefit.engine.windows import has_display
from framefit.inference import InputError

_SIZE = (768, 432)
_SECONDS_WITH_NO_DISPLAY = 5


def play(name: str, setup: Callable[[App], object], options: Options, folder: Path | None = None) -> None:
    """`setup` fills the scene. It runs in `folder`, while the paths in the flags stay where the user meant them."""

    def program() -> None:
        app = App(size=_SIZE, title=f"framefit: {name}")
        setup(app)
        app.run()

    _host(program, Player(_completed(options, name)), folder or Path())


def play_program(path: Path, options: Options) -> None:
    """For a script that opens an app of its own."""
    player = Player(_completed(options, path.stem), on_open=watch_program)
    _host(partial(run_program, path), player, path.parent)
    if not player.has_played:
        typer.echo(f"{path.name} ran no frame, so there is nothing to report or to save.")


def _host(program: Callable[[], None], player: Player, folder: Path) -> None:
    with chdir(folder), hosting(player):
        try:
            program()
        finally:
            player.finish()


def _completed(options: Options, name: str) -> Options:
    """With what a machine with no display needs, and with destinations that are absolute and have been checked."""
    if options.window is None and not has_display():
        options = replace(
            options,
            window=WindowKind.HEADLESS,
            frames=options.frames or max(1, round(_SECONDS_WITH_NO_DISPLAY * min(1000, options.fps or 60))),
            screenshot=options.screenshot or Path(f"framefit-{name}.png"),
            report=options.report or Path(f"framefit-{name}.json"),
        )
        typer.echo(f"There is no display, so this runs headless for {options.frames} frames.")
    paths: dict[str, Any] = {}
    for flag in ("screenshot", "record", "trace", "report"):
        if (path := getattr(options, flag)) is not None:
            check_destination(path)
            if path.absolute() in paths.values():
                raise InputError(f"{path} is given to two flags. Each needs a file of its own.")
            paths[flag] = path.absolute()
    if options.screenshot and options.screenshot.suffix.lower() not in SCREENSHOT_FORMATS:
        raise InputError(f"{options.screenshot} is not the name of a picture. End it with .png.")
    if options.record:
        check_recording(options.record)
    return replace(options, **paths)
