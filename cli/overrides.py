"""What the flags change in the components of a scene, as each is added."""

import logging
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from framefit.cli.options import Options, parse_providers
from framefit.engine import MLComponent
from framefit.engine.core.component import Component
from framefit.engine.core.spelling import suggestion
from framefit.engine.scripting.values import COMMON_INPUTS, Reader, inputs_of
from framefit.inference import InputError

_log = logging.getLogger("framefit")


@dataclass
class _Assignment:
    owner: str  # The name of an object, or nothing for all.
    kind: str
    name: str
    text: str
    was_used: bool = False

    @classmethod
    def parse(cls, flag: str) -> "_Assignment":
        key, equals, text = flag.partition("=")
        if not equals or "." not in key:
            raise InputError(f"--set is like Spin.speed=90, or cube.Spin.speed=90 for one object, not {flag!r}.")
        owner, kind, name = ["", *key.strip().rsplit(".", 2)][-3:]
        return cls(owner, kind, name, text)

    def value_for(self, kind: type[Component], reader: Reader) -> Any:
        hints, errors = inputs_of(kind) | COMMON_INPUTS, []
        if self.name not in hints and self.name in vars(kind) and not hasattr(vars(kind)[self.name], "__get__"):
            raise InputError(f"--set: {self.kind}.{self.name} is not an input until it has an annotation.")
        for reading in self._readings():
            try:
                return reader.table({self.name: reading}, hints, f"--set {self.kind}")[self.name]
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _readings(self) -> Iterator[object]:
        """As TOML, as a list without its brackets, or as it stands."""
        text = self.text.strip()
        for toml in (text.lower() if text in ("True", "False") else text, f"[{text}]" if "," in text else ""):
            with suppress(tomllib.TOMLDecodeError):
                yield tomllib.loads(f"it = {toml}")["it"]
        yield self.text


class Overrides:
    def __init__(self, options: Options) -> None:
        self._backend, self._budget = options.backend, options.budget
        self._providers = parse_providers(options.providers)
        self._assignments = [_Assignment.parse(flag) for flag in options.set or ()]
        self._reader = Reader(Path.cwd(), _find_nothing)

    def apply(self, component: Component) -> None:
        kinds = [kind.__name__ for kind in type(component).__mro__]
        for assignment in self._assignments:
            if assignment.kind in kinds and assignment.owner in ("", component.scene_object.name):
                setattr(component, assignment.name, assignment.value_for(type(component), self._reader))
                assignment.was_used = True
        if isinstance(component, MLComponent):
            self.apply_to_model(component)

    def apply_to_model(self, ml: MLComponent) -> None:
        ml.providers = ml.providers if self._providers is None else self._providers
        ml.backend, ml.budget = self._backend or ml.backend, self._budget or ml.budget

    def check_unused(self) -> None:
        """A script may yet add the component, so only a name that cannot be right is an error."""
        known = {kind.__name__: kind for kind in _subclasses(Component)}
        for assignment in self._assignments:
            if assignment.kind not in known:
                raise InputError(
                    f"--set: there is no component {assignment.kind!r}.{suggestion(assignment.kind, known)}"
                )
            if not assignment.was_used:
                assignment.value_for(known[assignment.kind], self._reader)
                place = f"an object called {assignment.owner!r}" if assignment.owner else "any object"
                _log.warning("--set has changed nothing so far: there is no %s on %s.", assignment.kind, place)


def _subclasses(kind: type[Component]) -> Iterator[type[Component]]:
    for each in kind.__subclasses__():
        if each.__name__[0] != "_":
            yield each
        yield from _subclasses(each)


def _find_nothing(name: str, kinds: tuple[type, ...]) -> object:
    raise InputError("a flag cannot name a part of the scene. Set this in the file.")
