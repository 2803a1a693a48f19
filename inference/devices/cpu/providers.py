"""Whether the CPU backend uses ONNX Runtime, and with which of its execution providers."""

import importlib.util
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from framefit.inference.base.errors import DeviceError, InputError

# Each is a name, or a name with that provider's options.
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

INSTALL = "'pip install --upgrade onnxruntime'"
_OLDEST = (1, 31)  # Older releases hold the GIL for as long as it takes to make a session.


@dataclass(frozen=True)
class NativeRuntime:
    package: Any
    providers: Mapping[str, Mapping[str, Any]]  # In order of preference, each with its options.
    is_asked_for: bool = False

    def __str__(self) -> str:
        return f"ONNX Runtime {self.package.__version__} ({', '.join(self.providers)})"


def checked_providers(providers: object) -> dict[str, Mapping[str, Any]] | None:
    if providers is None:
        return None
    if isinstance(providers, Sequence) and not isinstance(providers, str):
        pairs: list[Any] = [(each, {}) if isinstance(each, str) else each for each in providers]
        if all(map(_is_name_with_options, pairs)):
            return dict(pairs)
    raise InputError(
        f"providers is a list of names such as ['CoreMLExecutionProvider'], or () for NumPy, not {providers!r}."
    )


def choose_runtime(providers: Providers | None) -> NativeRuntime | str:
    """ONNX Runtime, or else the reason for NumPy. Raises `DeviceError` if a provider that is named is not there."""
    named = checked_providers(providers)
    if named is None:
        return default_runtime()
    if not named:
        return "no providers were asked for"
    if isinstance(package := _package(), str):
        raise DeviceError(f"The provider {next(iter(named))!r} cannot be used, because {package}. Run {INSTALL}.")
    available = package.get_available_providers()
    if missing := [name for name in named if name not in available]:
        raise DeviceError(
            f"ONNX Runtime {package.__version__} has no provider {' or '.join(map(repr, missing))}. It has "
            f"{', '.join(available)}. Others come in other builds, such as the package onnxruntime-directml."
        )
    return NativeRuntime(package, named, is_asked_for=True)


def default_runtime() -> NativeRuntime | str:
    if isinstance(package := _package(), str):
        return package
    if tuple(map(int, re.findall(r"\d+", package.__version__)[:2])) < _OLDEST:
        return f"ONNX Runtime {package.__version__} is so old that it stops the frames while it loads a model"
    return NativeRuntime(package, {"CPUExecutionProvider": {}})


def _is_name_with_options(pair: object) -> bool:
    return (
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str) and isinstance(pair[1], Mapping)
    )


@cache
def _package() -> Any:
    """The module, or why there is none. Its variants install under this one name."""
    if importlib.util.find_spec("onnxruntime") is None:
        return "ONNX Runtime is not installed"
    try:
        import onnxruntime as package  # type: ignore[import-untyped]
    except (ImportError, OSError) as error:
        return f"ONNX Runtime cannot be imported: {error}"
    # Uninstalling one variant takes the files of another, and may leave an empty folder.
    return package if hasattr(package, "InferenceSession") else "ONNX Runtime's files are incomplete"
