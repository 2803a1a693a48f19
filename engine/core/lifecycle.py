"""Calling components' hooks: which, in what order, how long each took, and what an exception in one does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Protocol, TypeVar

import moderngl

from framefit.engine.core.coroutines import Coroutines, is_routine
from framefit.engine.core.loop import Loop
from framefit.engine.core.script_errors import user_frames
from framefit.inference import StateError
from framefit.inference.embedding import name_of

C = TypeVar("C", bound="Hooks")

FRAME_HOOKS = ("fixed_update", "update", "late_update", "on_render_image", "on_render")


class Hooks:
    """The base of `Component`: the methods that the engine calls."""

    # The prefix keeps this clear of the names that scripts give their own attributes.
    _engine_state: ComponentState | None = None

    def awake(self) -> None:
        """This hook is called when the component is added to an object."""

    def on_enable(self) -> None:
        """This hook is called after `awake`, and whenever the component is enabled again."""

    def start(self) -> Any:
        """This hook is called at the top of the component's first frame.

        It may be an `async def` or a generator, and then runs as a coroutine.
        """

    def fixed_update(self) -> None:
        """This hook is called once for every `time.fixed_delta` that has passed. Use it for physics."""

    def update(self) -> None:
        """This hook is called once a frame."""

    def late_update(self) -> None:
        """This hook is called once a frame, after every component's `update`."""

    def on_render_image(self, source: moderngl.Texture, destination: moderngl.Framebuffer) -> None:
        """This hook is a post effect. Draw `source`, the picture so far, into `destination`, which is bound."""

    def on_render(self) -> None:
        """This hook is called after the post effects. Draw over the frame here, with `app.draw` or moderngl."""

    def on_disable(self) -> None:
        """This hook is called when the component is disabled, and before `on_destroy`."""

    def on_destroy(self) -> None:
        """This hook is called when the component or its object is destroyed, or the app closes."""


def find_state(component: Hooks) -> ComponentState | None:
    """It is None until the component has been added to an object."""
    return component._engine_state  # noqa: SLF001


def state_of(component: Hooks) -> ComponentState:
    if (state := find_state(component)) is None:
        raise StateError(f"This {type(component).__name__} is not in a scene yet. Add it with add_component first.")
    return state


class SpanRecorder(Protocol):
    """The part of the profiler that times scripts."""

    timeline: Any  # The frame's innermost loop appends to its `fields` directly, to save a call for each script.

    def add(self, name: str, kind: Literal["script"], start: float) -> None: ...


@dataclass(eq=False, slots=True)
class ComponentState:
    """The engine's side of a component that is in a scene."""

    loop: Loop
    lifecycle: Lifecycle
    component: Any  # It is None once destroyed, so that the component is freed without the garbage collector.
    scene_object: Any
    siblings: list[ComponentState]  # These are all the components of its object.
    is_awake: bool = False
    is_enabled: bool = False  # It has had `on_enable`, and no `on_disable` since.
    is_started: bool = False
    has_failed: bool = False
    is_live: bool = False  # It is enabled and started, and has not failed.
    is_destroyed: bool = False

    @property
    def is_active(self) -> bool:
        return self.is_enabled and not self.has_failed

    def sync(self) -> None:
        """Call `on_enable` or `on_disable` if one is due. A script that has failed gets it when it is revived."""
        wanted = self.is_awake and not self.is_destroyed and self.component.enabled and self.scene_object.is_active
        changed = wanted != self.is_enabled and not self.has_failed
        if changed:
            self.is_enabled = wanted
        self.is_live = self.is_started and self.is_active
        if changed:
            self.invoke("on_enable" if wanted else "on_disable")

    def start(self) -> None:
        def start() -> None:
            if is_routine(routine := self.component.start()):
                self.lifecycle.coroutines.add(self, routine, if_failed=self._start_again)

        del self.lifecycle.unstarted[self]
        self.is_started = self.is_live = True
        if not self.guard(f"{type(self.component).__name__}.start", start):
            self._start_again()

    def _start_again(self) -> None:
        self.is_started = self.is_live = False
        self.lifecycle.unstarted[self] = None

    def destroy(self) -> None:
        try:
            try:
                was_enabled, self.is_enabled = self.is_enabled, False
                self.component.enabled = self.is_live = False
                if was_enabled:
                    self.invoke("on_disable")
            finally:
                self.is_destroyed = True
                self.invoke("on_destroy")
        finally:
            self.lifecycle.remove(self)

    def invoke(self, hook: str, *arguments: object) -> bool:
        """Call one hook, and say whether it got through."""
        if not _overrides(self.component, hook):
            return True
        return self.guard(f"{type(self.component).__name__}.{hook}", getattr(self.component, hook), *arguments)

    def guard(self, name: str, function: Callable[..., object], *arguments: object) -> bool:
        """Call anything on this component's account, timed under a name, and say whether it got through."""
        start = self.loop.now()
        try:
            function(*arguments)
        except Exception as error:
            self.fail(error)
            return False
        finally:
            self.lifecycle.recorder.add(name, "script", start)
        return True

    def call_back(self, callback: Callable[..., Any], *arguments: object) -> None:
        """Call a function that some script gave to this component. It may be an `async def`."""
        lifecycle, start = self.lifecycle, self.loop.now()
        owner = lifecycle.find(getattr(callback, "__self__", None))
        if owner is not None and owner.has_failed:
            return
        try:
            if is_routine(routine := callback(*arguments)):
                lifecycle.coroutines.add(owner or self, routine)
        except Exception as error:
            if any(error is argument for argument in arguments):  # It was handed an error, and chose to raise it.
                raise
            (owner or lifecycle.culprit(error) or self).fail(error)
        finally:
            lifecycle.recorder.add(name_of(callback), "script", start)

    def fail(self, error: Exception) -> None:
        """Raise the error, or show it and stop the script, as `app.on_error` says."""
        if self.loop.errors.on_error == "raise":
            raise error
        if not self.has_failed:
            self.has_failed, self.is_live = True, False
            self.loop.errors.show(self.component, error, f"{type(self.component).__name__} has stopped")

    def revive(self) -> None:
        self.loop.check_open()
        if self.has_failed and not self.is_destroyed:
            self.has_failed = False
            self.loop.errors.clear(self.component)
            self.is_awake = self.is_awake or self.invoke("awake")
            self.sync()


class Lifecycle:
    """All the components of a scene."""

    def __init__(self, loop: Loop, recorder: SpanRecorder) -> None:
        self.loop, self.recorder = loop, recorder
        self.coroutines = Coroutines(loop.time)
        self.before_awake: Callable[[Any], None] = lambda component: None
        self.unstarted: dict[ComponentState, None] = {}
        self._states: dict[Hooks, ComponentState] = {}
        # Each list is replaced, never changed, so that a loop over one can add and remove components.
        self._by_kind: dict[type, list[Any]] = {}
        self._by_hook: dict[str, list[tuple[ComponentState, str | None]]] = {}

    def add(self, component: Hooks, scene_object: object, siblings: list[ComponentState]) -> None:
        state = ComponentState(self.loop, self, component, scene_object, siblings)
        self._states[component] = component._engine_state = state  # noqa: SLF001
        self.unstarted[state] = None
        siblings.append(state)
        self.forget_selections(component)
        try:
            self.before_awake(component)
            state.is_awake = state.invoke("awake")
        except BaseException:
            self.remove(state)  # The caller never gets it, so it must not stay.
            raise
        state.sync()

    def remove(self, state: ComponentState) -> None:
        state.is_destroyed = True
        del self._states[state.component]
        self.unstarted.pop(state, None)
        state.siblings.remove(state)
        self.forget_selections(state.component)
        try:
            self.coroutines.stop_all(state)
        finally:
            self.loop.errors.clear(state.component)
            state.component = None

    def start_new(self) -> None:
        """Start what is new, and what those starts add. A disabled component waits until it is enabled."""
        tried: set[ComponentState] = set()
        while ready := [each for each in self.unstarted if each.is_active and each not in tried]:
            for state in sorted(ready, key=_order):
                if state.is_active:
                    tried.add(state)
                    state.start()

    def call(self, hook: str) -> None:
        """`invoke` for every component, written out because it is the frame's innermost loop."""
        now, timeline = self.loop.now, self.recorder.timeline
        fields, start, ran = timeline.fields, now(), False
        for state, name in self._callers(hook):
            if state.is_live:
                ran = True
                try:
                    getattr(state.component, hook)()
                except Exception as error:
                    state.fail(error)
            if name and ran:
                end = now()
                fields += name, "script", start, end
                start, ran = end, False
        timeline.trim()

    def with_hook(self, hook: str) -> Iterator[ComponentState]:
        """The components that override a hook and are running, judged as each one's turn comes."""
        return (state for state, _ in self._callers(hook) if state.is_live)

    def of_kind(self, kind: type[C]) -> list[C]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [component for component in self._states if isinstance(component, kind)]
        return self._by_kind[kind]

    def forget_selections(self, component: Hooks) -> None:
        self._by_kind = {kind: found for kind, found in self._by_kind.items() if not isinstance(component, kind)}
        for hook in FRAME_HOOKS:
            if _overrides(component, hook):
                self._by_hook.pop(hook, None)

    def find(self, thing: object) -> ComponentState | None:
        return self._states.get(thing) if isinstance(thing, Hooks) else None

    def culprit(self, error: Exception) -> ComponentState | None:
        """The script whose method, or whose lambda, raised an error."""
        selves = (frame.f_locals.get("self") for frame, _ in user_frames(error))
        return next(filter(None, map(self.find, selves)), None)

    def blame(self, error: Exception) -> None:
        """Fail the script that raised an error. If there is none, the error is only raised or shown."""
        if (culprit := self.culprit(error)) is not None:
            culprit.fail(error)
        elif self.loop.errors.on_error == "raise":
            raise error
        else:
            self.loop.errors.show(None, error)

    def reloaded(self) -> None:
        """The scripts' classes have changed."""
        self._by_kind, self._by_hook = {}, {}
        self.loop.errors.clear(None)
        for state in list(self._states.values()):
            state.revive()
            if not state.is_destroyed:
                state.sync()  # Its class may have changed `enabled`.

    def _callers(self, hook: str) -> list[tuple[ComponentState, str | None]]:
        """Those that override a hook, in order. Neighbours of one class are timed together: the last has the name."""
        if hook not in self._by_hook:
            ordered = sorted((state for each, state in self._states.items() if _overrides(each, hook)), key=_order)
            kinds = pairwise([*(type(state.component) for state in ordered), object])
            names = (None if kind is after else f"{kind.__name__}.{hook}" for kind, after in kinds)
            self._by_hook[hook] = list(zip(ordered, names, strict=True))
        return self._by_hook[hook]


def _order(state: ComponentState) -> float:
    order: float = state.component.execution_order
    return order


def _overrides(component: Hooks, hook: str) -> bool:
    return getattr(type(component), hook) is not getattr(Hooks, hook)
