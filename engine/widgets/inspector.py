"""A panel that edits a component's fields while it runs."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from numbers import Real
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from framefit.engine.core.annotations import annotations_of
from framefit.engine.core.component import Component
from framefit.engine.core.scene import SceneObject
from framefit.engine.core.spelling import suggestion
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.widgets.controls import Slider, Toggle
from framefit.engine.widgets.fields import Choice, TextField
from framefit.engine.widgets.menu import Menu
from framefit.inference import FramefitError, InputError

_Range = tuple[float, float]
_MOST_PARTS = 4  # A longer tuple is data, and no setting.


class _Row(NamedTuple):
    widget: Any
    shown: Callable[[Any], Any] = lambda value: value  # From the field's value to the widget's.
    stored: Callable[[Any, Any], Any] = lambda new, old: new  # From the widget's value, and the field's, to its next.


class Inspector(Component):
    """A panel that edits a component's annotated fields while the game runs.

    It has a row for each field that is a flag, a number, a choice, text or a few numbers.
    """

    target: Component | None = None
    """The component to edit."""
    ranges: Mapping[str, _Range] | None = None
    """The (least, most) of each field's slider, by the field's name."""
    position: tuple[float, float] = (1, 0)
    """The place of its middle, in fractions of the window. It always stays inside the window."""
    width: float = 280
    """Its width in the desktop's points."""

    _card: SceneObject | None = None
    _built_for: object = None

    def awake(self) -> None:
        self._follow()

    def late_update(self) -> None:
        self._follow()

    def on_enable(self) -> None:
        if self._card is not None:
            self._card.enabled = True

    def on_disable(self) -> None:
        if self._card is not None and not self._card.is_destroyed:
            self._card.enabled = False

    def on_destroy(self) -> None:
        if self._card is not None:
            self._card.destroy()
        self._card = self._built_for = None

    def _follow(self) -> None:
        if not isinstance(target := self.target, Component | None):
            raise InputError(f"An Inspector's target is a component, not {target!r:.80}.")
        if target is None or target.is_destroyed:
            Inspector.on_destroy(self)
            return
        # Reloading a script can change its fields, and a field may get its first value late.
        declared = [inspect.get_annotations(kind) for kind in type(target).__mro__]
        filled = {name for each in declared for name in each if getattr(target, name, None) is not None}
        if (wanted := (target, declared, repr(self.ranges))) != self._built_for:
            self._filled: set[str] = set()
        if wanted != self._built_for or filled - self._filled:  # Building anew ends a drag, so it is done seldom.
            self._build(target)
            self._built_for, self._filled = wanted, self._filled | filled
        self._menu.position, self._menu.width = self.position, self.width
        for name, row in self._rows:
            value = row.shown(getattr(target, name))
            row.widget.enabled = value is not None
            if value is not None:
                row.widget.value = value

    def _build(self, target: Component) -> None:
        hints = annotations_of(type(target))
        if not isinstance(ranges := self.ranges or {}, Mapping):
            raise InputError(f"An Inspector's ranges are like {{'speed': (0, 10)}}, not {ranges!r:.80}.")
        for name, ends in ranges.items():
            if name not in hints:
                raise InputError(f"{type(target).__name__} has no field {name!r}.{suggestion(str(name), hints)}")
            if not (isinstance(ends, tuple | list) and len(ends) == 2 and _are_numbers(ends) and ends[0] < ends[1]):
                raise InputError(f"The range of {name} is (least, most), not {ends!r:.80}.")
        self._rows = [
            (name, row)
            for name, hint in hints.items()
            for row in _rows_for(name, hint, getattr(target, name, None), ranges.get(name))
        ]
        Inspector.on_destroy(self)
        self._card = self.app.scene.create_object("inspector", parent=self.scene_object)
        self._card.enabled = self.enabled
        self._menu = self._card.add_component(Menu(title=type(target).__name__, auto_focus=False))
        for name, row in self._rows:
            row.widget.on_change = lambda new, name=name, row=row: self._store(name, row, new)
            self._card.add_component(row.widget)

    def _store(self, name: str, row: _Row, new: object) -> None:
        try:
            setattr(self.target, name, row.stored(new, getattr(self.target, name)))
        except (FramefitError, ValueError, AttributeError) as error:  # A refusal must not end the game.
            self._menu.text = str(error)
        else:
            self._menu.text = ""


def _rows_for(name: str, hint: Any, value: Any, ends: _Range | None) -> Iterator[_Row]:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    label, is_color = name.replace("_", " "), set(get_args(Color)) <= set(kinds)
    choices = [each for kind in kinds if get_origin(kind) is Literal for each in get_args(kind)]
    choices += [each for kind in kinds if isinstance(kind, type) and issubclass(kind, Enum) for each in kind]
    if len(choices) > 1:
        names = tuple(each.name.lower() if isinstance(each, Enum) else str(each) for each in choices)
        yield _Row(
            Choice(text=label, names=names, maximum=len(names) - 1, step=1),
            lambda value: choices.index(value) if value in choices else None,
            lambda new, old: choices[new],
        )
    elif isinstance(value, bool):
        yield _Row(Toggle(text=label))
    elif _are_numbers([value]):
        is_whole = float not in kinds and isinstance(value, int)
        yield _Row(_slider(label, value, ends, is_whole), lambda value: value if _are_numbers([value]) else None)
    elif isinstance(value, str):
        yield _Row(
            TextField(text=label),
            lambda value: value if isinstance(value, str) else None,
            lambda new, old: rgba(new) and new if is_color else new,
        )
    elif isinstance(value, tuple) and len(value) <= _MOST_PARTS and _are_numbers(value):
        is_whole = any(int in get_args(kind) for kind in kinds)
        for index, part in enumerate(value):
            slider = _slider(f"{label} {index + 1}", part, ends or ((0, 1) if is_color else None), is_whole)
            yield _part_row(slider, index)


def _part_row(slider: Slider, index: int) -> _Row:
    return _Row(
        slider,
        lambda value: value[index] if isinstance(value, tuple) and index < len(value) and _are_numbers(value) else None,
        lambda new, old: getattr(old, "_make", tuple)(
            (*old[:index], new, *old[index + 1 :])
        ),  # It may be a named tuple.
    )


def _slider(label: str, value: float, ends: _Range | None, is_whole: bool) -> Slider:
    reach = 3 * abs(value) or (10 if is_whole else 1)
    least, most = ends or (-reach if value < 0 else 0, reach)
    return Slider(text=label, minimum=least, maximum=most, step=int(is_whole))


def _are_numbers(values: Any) -> bool:
    return all(isinstance(value, Real) and math.isfinite(value) for value in values)
