"""`framefit new`"""

from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.printing import one_line
from framefit.inference import InputError

_GAME = Path(__file__).parents[1] / "templates/game.py"
_STEPS = """\
python game.py          plays the game.
framefit run game.py    plays it, and applies your changes each time that you save.
pyinstaller game.py     builds a program in dist/game that needs no Python. Install pyinstaller first.
"""


def new(name: Annotated[Path, typer.Argument(help="The project's folder, which must be new or empty.")]) -> None:
    """Write a small game that runs a model, to start from."""
    title = name.resolve().name
    files = {
        "game.py": _GAME.read_text(encoding="utf-8").replace('"A new game"', repr(one_line(title))),
        "README.txt": f"Run these in this folder.\n\n{_STEPS}",
        ".gitignore": "__pycache__/\n/build/\n/dist/\n/game.spec\n",
    }
    try:
        if name.exists() and (not name.is_dir() or any(name.iterdir())):
            raise InputError(f"{name} already exists, and is not an empty folder. Choose another name.")
        (name / "assets").mkdir(parents=True)
        for file, text in files.items():
            (name / file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{name} cannot be written: {error.strerror or error}.") from error
    typer.echo(f"Wrote {one_line(str(name))}. In that folder:\n\n{_STEPS}", nl=False)
