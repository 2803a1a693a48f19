"""Getting the talk demo's model: from the user's folder or the hub, put together once, and kept in the user's cache.

That takes seconds of Python, so it happens in another process, which is this module run as a program.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import platformdirs

from framefit.demos.talk_model import next_token_model
from framefit.inference import InputError, ModelError, quantize_weights, save_model

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "model.safetensors")
MODEL, TOKENIZER, CACHES = "model.onnx", "tokenizer.json", "caches.json"
_MARK = "framefit-talk: "
_EDITION = 2  # Raise it when `next_token_model` changes, so that kept models are made again.


def check_setup(source: Path | None) -> None:
    if missing := [name for name in ("huggingface_hub", "safetensors", "tokenizers") if find_spec(name) is None]:
        raise InputError(
            f"The talk demo needs {', '.join(missing)} in {sys.prefix}. "
            'With that environment active, run this in your clone of framefit: pip install ".[talk]"'
        )
    if source is not None and (absent := [name for name in FILES if not (source / name).is_file()]):
        raise InputError(f"{source} has no {absent[0]}. The talk demo takes a folder with {', '.join(FILES)}.")


class Preparation:
    """Once `is_done`, `error` says what failed, or `folder` holds the model, its tokenizer and its caches' names."""

    def __init__(self, source: Path | None) -> None:
        self.status: tuple[str, float | None] = ("Looking for the language model", None)  # With the share that is done.
        self.error: str | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._process: subprocess.Popen[str] | None = None
        self.folder = self._place(source)
        self.is_done = all((self.folder / name).is_file() for name in (MODEL, TOKENIZER, CACHES))
        if not self.is_done:
            command = [sys.executable, "-m", __name__, str(self.folder), *([str(source)] if source else [])]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, errors="replace")
            self._listener = threading.Thread(target=self._listen, args=[self._process], daemon=True)
            self._listener.start()

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._listener.join()
        if self._scratch is not None:
            self._scratch.cleanup()

    def _place(self, source: Path | None) -> Path:
        """A folder whose files have changed gets a new place. With no cache to write to, it is a temporary one."""
        files = [(source / name).resolve() for name in FILES] if source else []
        identity = [_EDITION, REPOSITORY, *((str(each), each.stat().st_size, each.stat().st_mtime) for each in files)]
        cache = Path(os.environ.get("FRAMEFIT_CACHE") or platformdirs.user_cache_dir("framefit", appauthor=False))
        if cache != Path(os.devnull):
            with suppress(OSError):
                folder = cache / "talk" / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
                folder.mkdir(parents=True, exist_ok=True)
                if (folder / MODEL).is_file() or os.access(folder, os.W_OK):
                    return folder
        self._scratch = tempfile.TemporaryDirectory(prefix="framefit-talk-", ignore_cleanup_errors=True)
        return Path(self._scratch.name)

    def _listen(self, process: "subprocess.Popen[str]") -> None:
        with process:
            for line in process.stdout or ():
                if not line.startswith(_MARK):  # A library may print too.
                    continue
                message = json.loads(line.removeprefix(_MARK))
                self.status, self.error = tuple(message.get("status", self.status)), message.get("error", self.error)
            process.wait()
        if process.returncode and self.error is None:
            self.error = f"Putting the language model together ended with status {process.returncode}."
        self.is_done = True


def _tell(**message: Any) -> None:
    print(f"\n{_MARK}{json.dumps(message)}", flush=True)


def _download() -> Path:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Progress(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **settings | {"file": io.StringIO(), "disable": False})

        def display(self, *_: object, **__: object) -> None:
            if self.total:
                text = f"Downloading {REPOSITORY}: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB"
                _tell(status=(text, self.n / self.total))

    _tell(status=(f"Downloading {REPOSITORY}", None))
    try:
        paths = [Path(hf_hub_download(REPOSITORY, name, tqdm_class=Progress)) for name in FILES]
    except Exception as error:  # The hub's client has many kinds, and passes on those of its HTTP library.
        raise ModelError(
            f"{REPOSITORY} could not be downloaded from Hugging Face ({type(error).__name__}). Check the network, or "
            f"put its {', '.join(FILES)} in a folder, and run: framefit demo talk --model FOLDER"
        ) from error
    return paths[0].parent


def prepare(folder: Path, source: Path | None) -> None:
    """The model comes last, and appears whole, so its presence says that the folder is ready."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    source = source or _download()
    _tell(status=("Putting the language model together", None))
    try:
        model = next_token_model(json.loads((source / FILES[0]).read_bytes()), load_file(source / FILES[2]))
    except KeyError as error:
        raise ModelError(f"{source} is no model of the Llama family: it has no {error}.") from error
    except (ModelError, InputError, SafetensorError, ValueError) as error:
        raise ModelError(f"{source} cannot be used. {error}") from error
    _tell(status=("Storing its weights in 8 bits", None))
    pairs = zip(model.inputs[1:], model.outputs[1:], strict=True)
    caches = json.dumps([(past.name, present.name, past.shape and past.shape[1]) for past, present in pairs])
    for name, contents in ((CACHES, caches.encode()), (TOKENIZER, (source / TOKENIZER).read_bytes())):
        draft = folder / f"{name}.{os.getpid()}"  # Another demo may be reading the file.
        draft.write_bytes(contents)
        draft.replace(folder / name)
    save_model(quantize_weights(model, "uint8"), folder / MODEL)


def _end_with_the_demo() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_demo, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)  # The window comes first.
    try:
        prepare(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
    except (ModelError, OSError) as fault:
        _tell(error=str(fault))
