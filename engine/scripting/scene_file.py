"""Filling a scene from a TOML file."""

import importlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import moderngl

from framefit.engine.app import App, loop_of
from framefit.engine.audio.components import Music, SoundEffect
from framefit.engine.core.component import Component
from framefit.engine.core.scene import SceneObject
from framefit.engine.core.spelling import suggestion
from framefit.engine.core.watching import FileWatch, read_text
from framefit.engine.ml.component import MLComponent
from framefit.engine.ml.output_placeholder import OutputPlaceholder
from framefit.engine.ml.placeholders import InputPlaceholder, Placeholder
from framefit.engine.rendering import canvas, components, effects, mesh_renderers, screen
from framefit.engine.rendering.objects import read_object
from framefit.engine.scripting import behavior
from framefit.engine.scripting.references import Declared, InputLink, find
from framefit.engine.scripting.scripts import blaming, components_in, load_module
from framefit.engine.scripting.values import COMMON_INPUTS, Located, Reader, inputs_of
from framefit.engine.sources import components as sources
from framefit.engine.sources.components import TextureSource, feed_of, is_loading
from framefit.engine.sources.sound import AudioSource, MicrophoneSource
from framefit.engine.sources.threaded import ThreadedSource
from framefit.engine.vision.backgrounds import BackgroundBlur, BackgroundReplace
from framefit.engine.vision.face_anchor import FaceAnchor
from framefit.engine.vision.face_tracker import FaceTracker
from framefit.engine.vision.person_mask import PersonMask
from framefit.engine.vision.virtual_camera import VirtualCamera
from framefit.engine.widgets.controls import Button, Slider, Toggle
from framefit.engine.widgets.inspector import Inspector
from framefit.engine.widgets.menu import Menu
from framefit.inference import FramefitError, InputError

VERSION = 1
_FOR_LENSES = (FaceTracker, FaceAnchor, PersonMask, BackgroundBlur, BackgroundReplace, VirtualCamera)
_FOR_GAMES = (SoundEffect, Music, Button, Slider, Toggle, Menu, Inspector)
BUILT_IN = {kind.__name__: kind for kind in (MLComponent, AudioSource, MicrophoneSource, *_FOR_LENSES, *_FOR_GAMES)} | {
    name: kind
    for module in (canvas, components, effects, mesh_renderers, screen, sources, behavior)
    for name, kind in components_in(module).items()
    if kind not in (TextureSource, ThreadedSource)
}

_DEEPEST = 64
_Triple = tuple[float, float, float]
_Objects = dict[str, tuple[SceneObject, list[Declared]]]
_TOP = {"version": int, "scripts": list[str], "objects": dict[str, dict[str, Any]]}
_OBJECT = {
    "parent": str,
    "load": Path,
    "tag": str,
    "enabled": bool,
    "position": _Triple,
    "rotation": _Triple,
    "look_at": _Triple,
    "scale": _Triple | float,
}


def load_scene(app: App, path: str | os.PathLike[str]) -> dict[str, SceneObject]:
    """Add what a TOML scene file declares to the app's scene, and return a dictionary of its objects by name.

    If loading fails, none of the objects stay. When the file is saved again, the objects whose tables changed are made
    anew, also in the dictionary.
    """
    loop_of(app).check_open()
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_scene takes the path of a file, not {path!r}.")
    return _SceneFile(app, Path(path)).objects


class _SceneFile:
    """It is watched for as long as any of its objects is left."""

    def __init__(self, app: App, path: Path) -> None:
        self.objects: dict[str, SceneObject] = {}
        self._app, self._loop, self._watch = app, loop_of(app), FileWatch(path)
        self._last: _Loader | None = None
        self._load(path, read_text(path))
        self._loop.watchers.append(self._look)

    def _look(self) -> None:
        made = self._last.objects if self._last else {}
        if made and all(thing.is_destroyed for thing, _ in made.values()):
            self._loop.watchers.remove(self._look)
            self._loop.errors.clear(self)
        elif self._watch.was_saved(self._loop.time.unscaled_delta):
            try:
                if (text := read_text(self._watch.path)).strip():  # An empty file is one that is being saved.
                    self._load(self._watch.path, text)
                    self._loop.errors.clear(self)
            except FramefitError as error:
                self._loop.errors.show(self, error, "It did not reload")

    def _load(self, path: Path, text: str) -> None:
        try:
            document = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        app, before = self._app, self._last.objects if self._last else {}
        loader = _Loader(app, path.absolute().parent)
        # A mistake in the file is the caller's to see, not a stopped script.
        on_error, app.on_error = app.on_error, "raise"
        try:
            loader.load(document, self._last)
        except BaseException as error:
            _remove(loader.objects, but=before)
            if isinstance(error, Located):
                raise InputError(f"{path}: {error}") from error
            raise
        finally:
            app.on_error = on_error
        self._last = loader
        for name in before:
            self.objects.pop(name, None)
        self.objects |= {name: thing for name, (thing, _) in loader.objects.items()}
        _remove(before, but=loader.objects)


def _remove(objects: _Objects, but: _Objects) -> None:
    for name, made in objects.items():
        if but.get(name) is not made:
            made[0].destroy()


class _Loader:
    def __init__(self, app: App, folder: Path) -> None:
        self.objects: _Objects = {}
        self.tables: dict[str, dict[str, Any]] = {}
        self.needs: dict[str, set[str]] = {}  # For each object, its parent and those that its inputs name.
        self._app, self._folder = app, folder
        self._reader = Reader(folder, self._find)
        self._kinds = dict(sorted(BUILT_IN.items()))
        self._named: set[str] = set()

    def load(self, document: dict[str, Any], last: "_Loader | None") -> None:
        # Before the other keys, which a newer format may have changed.
        if isinstance(version := document.get("version"), int) and version != VERSION:
            raise Located("version", f"this framefit reads version {VERSION}, not {version}. Is it out of date?")
        top = self._reader.table(document, _TOP, "")
        if "version" not in top:
            raise Located("version", f"this is missing. Start the file with: version = {VERSION}")
        for script in top.get("scripts", ()):
            self._kinds |= self._components_from(script)
        self.tables = top.get("objects", {})
        if last is not None:
            self._keep_unchanged(last)
        new = [name for name in self.tables if name not in self.objects]
        for name in new:
            self._declare(name, self.tables, ())

        placed = [(self.objects[name][0], each) for name in new for each in self.objects[name][1]]
        links: list[tuple[SceneObject, InputLink]] = []
        for thing, each in placed:
            self._named = self.needs[thing.name]
            links += [(thing, link) for link in self._initialise(each)]
        for thing, each in placed:
            self._run(each, thing.add_component, each.component)
        for _, each in placed:  # By now they are all decoding.
            if isinstance(source := each.component, TextureSource) and (is_loading(source) or feed_of(source).error):
                self._run(each, getattr, source, "texture")
        for thing, link in links:
            thing.add_component(link)

    def _keep_unchanged(self, last: "_Loader") -> None:
        kept = {
            name
            for name, (_, declared) in last.objects.items()
            if self.tables.get(name) == last.tables[name]
            and all(self._kinds.get(each.key) is type(each.component) for each in declared)
        }
        while outdated := {name for name in kept if not last.needs[name] <= kept}:
            kept -= outdated
        self.objects = {name: made for name, made in last.objects.items() if name in kept}
        self.needs = {name: last.needs[name] for name in kept}

    def _find(self, name: str, kinds: tuple[type, ...]) -> object:
        found = find(name, kinds, self.objects)
        self._named.add(name.partition(".")[0])
        return found

    def _components_from(self, script: str) -> dict[str, type[Component]]:
        if script.lower().endswith(".py"):
            return components_in(load_module(self._app, self._reader.read(script, Path, "scripts")))
        with blaming(f"The script {script!r}"):
            return components_in(importlib.import_module(script))

    def _declare(self, name: str, tables: dict[str, dict[str, Any]], children: tuple[str, ...]) -> SceneObject:
        if name in self.objects:
            return self.objects[name][0]
        where, table = f"objects.{name}", tables[name]
        if "." in name:
            raise Located(where, "an object's name cannot have a dot in it.")
        values = self._reader.table(table, _OBJECT | dict.fromkeys(self._kinds, Any), where)
        if (parent := values.get("parent")) is not None and parent not in tables:
            raise Located(f"{where}.parent", f"there is no object {parent!r}.{suggestion(parent, tables)}")
        if parent in (*children, name) or len(children) > _DEEPEST:
            raise Located(f"{where}.parent", f"its parents go round in a circle, or are over {_DEEPEST} deep.")
        above = None if parent is None else self._declare(parent, tables, (*children, name))
        thing = self._app.scene.create_object(name, parent=above, position=values.get("position", (0, 0, 0)))
        self.objects[name] = thing, (declared := [])
        self.needs[name] = set() if parent is None else {parent}
        thing.tag, thing.enabled = values.get("tag"), values.get("enabled", True)
        thing.transform.scale = values.get("scale", 1)
        thing.transform.set_rotation(*values.get("rotation", ()))
        if "look_at" in values:
            if "rotation" in values:
                raise Located(where, "it takes rotation or look_at, not both.")
            self._reader.construct(thing.transform.look_at, {"point": values["look_at"]}, f"{where}.look_at")
        if "load" in values:
            settings = {"gpu": loop_of(self._app).gpu, "path": values["load"]}
            self._reader.construct(read_object, settings, f"{where}.load")(thing)
        for key in (key for key in values if key not in _OBJECT):
            for each in values[key] if isinstance(values[key], list) else [values[key]]:
                inputs = self._reader.read(each, dict, f"{where}.{key}")
                declared.append(Declared(object.__new__(self._kinds[key]), key, inputs, f"{where}.{key}"))
        return thing

    def _initialise(self, declared: Declared) -> list[InputLink]:
        component = declared.component
        links: list[InputLink] = []
        hints = inputs_of(type(component)) | COMMON_INPUTS
        if isinstance(component, MLComponent) and hints.pop("placeholders", None):
            hints |= dict.fromkeys(("inputs", "outputs"), dict[str, dict[str, Any]])
        inputs = self._reader.table(declared.values, hints, declared.where)
        common = {key: inputs.pop(key) for key in COMMON_INPUTS if key in inputs}
        if isinstance(component, MLComponent) and inputs.keys() & {"inputs", "outputs"}:
            tables = inputs.pop("inputs", {}), inputs.pop("outputs", {})
            inputs["placeholders"] = list(self._placeholders(*tables, declared.where, links))
        self._run(declared, self._reader.construct, component.__init__, inputs, declared.where)  # type: ignore[misc]
        for key, value in common.items():
            setattr(component, key, value)
        return links

    def _placeholders(
        self, inputs: dict[str, Any], outputs: dict[str, Any], where: str, links: list[InputLink]
    ) -> Iterator[Placeholder]:
        transformers = {}
        for name, table in inputs.items():
            source, made = self._placeholder(InputPlaceholder, name, table, f"{where}.inputs", texture=moderngl.Texture)
            if source is not None:
                links.append(InputLink(placeholder=made, source=source))
            if made.transformer is not None:
                transformers[name] = made.transformer
            yield made
        for name, table in outputs.items():
            undone, made = self._placeholder(OutputPlaceholder, name, table, f"{where}.outputs", undo=str)
            if undone is not None:
                if undone not in transformers or made.transformer is not None:
                    problem = "this names an input with a transformer, and stands in place of one."
                    problem += suggestion(undone, transformers)
                    raise Located(f"{where}.outputs.{name}.undo", problem)
                made.transformer = transformers[undone].inverse()
            yield made

    def _placeholder(self, kind: type, name: str, table: object, where: str, **extra: type) -> tuple[Any, Any]:
        """The value of the one key that only a file has, and the placeholder."""
        hints = {key: hint for key, hint in inputs_of(kind).items() if key != "name"}
        settings = self._reader.table(table, hints | extra, f"{where}.{name}")
        value = settings.pop(next(iter(extra)), None)
        return value, self._reader.construct(kind, settings | {"name": name}, f"{where}.{name}")

    def _run(self, declared: Declared, function: Any, *arguments: object) -> None:
        try:
            with blaming(type(declared.component).__name__):
                function(*arguments)
        except Located:
            raise
        except FramefitError as error:
            raise Located(declared.where, error) from error
