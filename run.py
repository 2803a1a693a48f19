#!/usr/bin/env python3
"""Set up a virtual environment in this checkout, then run `framefit`, the tests or pdoc in it.

python3 run.py demo style
python3 run.py test [pytest's arguments]
python3 run.py reference [FOLDER]
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Each of these needs the extra of its own name.
TASKS = {"test": ["-m", "pytest"], "reference": [str(ROOT / "docs/reference.py")]}
DEMO_EXTRAS = {"lens": "video", "talk": "talk"}


def set_up(extra: str) -> None:
    """Install again only when pyproject.toml has changed, or the checkout has moved."""
    stamp = VENV / f"installed{extra}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print("Setting up .venv. This takes a minute, the first time.", flush=True)
    if subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
        sys.exit("A virtual environment could not be made. On Debian and Ubuntu: sudo apt install python3-venv")
    if subprocess.call([str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", f".{extra}"], cwd=ROOT):
        sys.exit("The install failed. pip's message is above.")
    stamp.write_text(wanted)


def main(arguments: "list[str]") -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"framefit needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    task = arguments[0] if arguments and arguments[0] in TASKS else None
    extra = DEMO_EXTRAS.get(arguments[1]) if arguments[1:] and arguments[0] == "demo" else task
    set_up(f"[{extra}]" if extra else "")
    command = [*TASKS[task], *arguments[1:]] if task else ["-m", "framefit.cli", *arguments]
    child = subprocess.Popen([str(PYTHON), *command], cwd=ROOT if task == "test" else None)
    while True:
        try:
            return child.wait()
        except KeyboardInterrupt:
            continue  # The child has it too, and may have a report to write.


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
