"""Hooks that PyInstaller finds by itself, so that a program that uses framefit builds with no flags."""

from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[2]  # The folder that holds the top folders, installed or in a checkout.

# A helper process runs these two as files.
_RUN_AS_FILES = ("helper_main.py", "rehearsal.py")
_LEFT_OUT = ("__pycache__", "training")


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]


def modules_in(*folders: str) -> list[str]:
    """All of them, since operators, file formats and the components of scene files are imported by name."""
    sources = (path.relative_to(PACKAGE).with_suffix("") for path in _files(folders) if path.suffix == ".py")
    return [".".join(("framefit", *path.parts)).removesuffix(".__init__") for path in sources]


def data_in(*folders: str) -> list[tuple[str, str]]:
    """Each file that is opened by its path, with the folder that it has in the program."""
    wanted = (path for path in _files(folders) if path.suffix != ".py" or path.name in _RUN_AS_FILES)
    return [(str(path), str("framefit" / path.parent.relative_to(PACKAGE))) for path in wanted]


def assets_beside(scripts: list[str]) -> list[tuple[str, str]]:
    """A script finds this folder by `Path(__file__).parent / "assets"`, whether it is frozen or not."""
    folders = (Path(script).parent / "assets" for script in scripts)
    return [(str(folder), "assets") for folder in folders if folder.is_dir()]


def _files(folders: tuple[str, ...]) -> Iterator[Path]:
    for path in sorted(path for folder in folders for path in (PACKAGE / folder).rglob("*")):
        if path.is_file() and set(path.relative_to(PACKAGE).parts).isdisjoint(_LEFT_OUT):
            yield path
