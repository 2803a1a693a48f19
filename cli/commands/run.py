"""`framefit run`"""

from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.options import Options, with_options
from framefit.cli.playing import play, play_program
from framefit.engine import load_scene
from framefit.engine.core.watching import read_text
from framefit.engine.scripting.programs import is_program
from framefit.engine.scripting.scripts import load_script
from framefit.inference import InputError

_LOADERS = {".py": load_script, ".toml": load_scene}


@with_options
def run(file: Annotated[Path, typer.Argument(metavar="SCRIPT.py|SCENE.toml")], *, options: Options) -> None:
    """Run a script or a scene file, in its own folder. Scripts, scenes and shaders reload when they are saved."""
    if (load := _LOADERS.get(file.suffix.lower())) is None:
        raise InputError(f"{file} is neither a script, which ends in .py, nor a scene file, which ends in .toml.")
    read_text(file)  # Before a window opens for nothing.
    path = file.resolve()
    if load is load_script and is_program(path):
        play_program(path, options)
    else:
        play(file.stem, lambda app: load(app, path), options, folder=path.parent)
