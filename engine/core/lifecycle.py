"""Calling components' hooks: which, in what order, how long each took, and what an exception in one does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from framefit.engine.core.component import FRAME_HOOKS, Component
from framefit.engine.core.coroutines import Coroutines, is_routine
from framefit.engine.core.script_errors import user_frames

if TYPE_CHECKING:
    from framefit.engine.app import App


class Lifecycle:
    """The half of a `Scene` that scripts do not see."""

    def __init__(self, app: App) -> None:
        self.app = app
        self._components: dict[Component, None] = {}
        self._unstarted: dict[Component, None] = {}
        self._coroutines = Coroutines(self)
        self._before_awake: Callable[[Component], None] | None = None
        # Each of these is replaced, never changed, so that a loop over one can add and remove components.
        self._by_kind: dict[type, list[Component]] = {}
        self._by_hook: dict[str, list[tuple[Component, str | None]]] = {}

    def _add(self, component: Component) -> None:
        self._components[component] = self._unstarted[component] = None
        self._forget_selections(component)
        try:
            if self._before_awake is not None:
                self._before_awake(component)
            self._wake(component)
        except BaseException:
            self._unlist(component)  # The caller never gets it, so it must not stay.
            raise
        self._sync(component)

    def _wake(self, component: Component) -> None:
        component._engine_awoken = self._invoke(component, "awake")

    def _sync(self, component: Component) -> None:
        """Call `on_enable` or `on_disable` if one is due. A script that has failed gets it when it is revived."""
        assert component._engine_object is not None
        wanted = component._engine_awoken and component._engine_enabled and component._engine_object.is_active
        changed = wanted != component._engine_active and not component._engine_failed
        if changed:
            component._engine_active = wanted
        component._engine_live = component._engine_started and component.is_active
        if changed:
            self._invoke(component, "on_enable" if wanted else "on_disable")

    def _start_new(self) -> None:
        """Start what is new, and what those starts add. A disabled component waits until it is enabled."""
        tried: set[Component] = set()
        while ready := [each for each in self._unstarted if each.is_active and each not in tried]:
            for component in sorted(ready, key=_order):
                if component.is_active:
                    tried.add(component)
                    del self._unstarted[component]
                    component._engine_started = component._engine_live = True
                    if not self._guard(component, f"{type(component).__name__}.start", self._start, component):
                        self._start_again(component)

    def _start(self, component: Component) -> None:
        if is_routine(routine := component.start()):
            self._coroutines.add(component, routine, is_start=True)

    def _start_again(self, component: Component) -> None:
        component._engine_started = component._engine_live = False
        self._unstarted[component] = None

    def _remove(self, component: Component) -> None:
        try:
            try:
                component._engine_enabled = component._engine_live = False
                if component._engine_active:
                    component._engine_active = False
                    self._invoke(component, "on_disable")
            finally:
                component._engine_destroyed = True
                self._invoke(component, "on_destroy")
        finally:
            self._unlist(component)

    def _unlist(self, component: Component) -> None:
        assert component._engine_object is not None
        component._engine_destroyed = True
        del self._components[component]
        self._unstarted.pop(component, None)
        component._engine_object._components.remove(component)
        self._forget_selections(component)
        try:
            self._coroutines.stop_all(component)
        finally:
            self.app._errors.clear(component)

    def _forget_selections(self, component: Component) -> None:
        self._by_kind = {kind: found for kind, found in self._by_kind.items() if not isinstance(component, kind)}
        for hook in FRAME_HOOKS:
            if _overrides(component, hook):
                self._by_hook.pop(hook, None)

    def _of_kind(self, kind: type) -> list[Component]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [component for component in self._components if isinstance(component, kind)]
        return self._by_kind[kind]

    def _callers(self, hook: str) -> list[tuple[Component, str | None]]:
        """Those that override a hook, in order. Neighbours of one class are timed together: the last has the name."""
        if hook not in self._by_hook:
            ordered = sorted((each for each in self._components if _overrides(each, hook)), key=_order)
            self._by_hook[hook] = [
                (each, None if type(each) is type(after) else f"{type(each).__name__}.{hook}")  # type: ignore[misc]
                for each, after in pairwise([*ordered, None])
            ]
        return self._by_hook[hook]

    def _with_hook(self, hook: str) -> Iterator[Component]:
        """The components that override a hook and are running, judged as each one's turn comes."""
        return (component for component, _ in self._callers(hook) if component._engine_live)

    def _call(self, hook: str) -> None:
        """`_invoke` for every component, written out because it is the frame's innermost loop."""
        now, timeline = self.app.profiler._now, self.app.profiler._timeline
        fields, start, ran = timeline.fields, now(), False
        for component, name in self._callers(hook):
            if component._engine_live:
                ran = True
                try:
                    getattr(component, hook)()
                except Exception as error:
                    self._fail(component, error)
            if name and ran:
                end = now()
                fields += name, "script", start, end
                start, ran = end, False
        timeline.trim()

    def _invoke(self, component: Component, hook: str, *arguments: object) -> bool:
        """Call one hook of one component, and say whether it got through."""
        return not _overrides(component, hook) or self._guard(
            component, f"{type(component).__name__}.{hook}", getattr(component, hook), *arguments
        )

    def _guard(self, component: Component, name: str, function: Callable[..., object], *arguments: object) -> bool:
        """Call anything on a component's account, timed under a name, and say whether it got through."""
        profiler = self.app.profiler
        start = profiler._now()
        try:
            function(*arguments)
        except Exception as error:
            self._fail(component, error)
            return False
        finally:
            profiler._add(name, "script", start)
        return True

    def _call_back(self, holder: Component, callback: Callable[..., Any], *arguments: object) -> None:
        """Call a function that some script gave to `holder`. It may be an `async def`."""
        owner = self._ours(getattr(callback, "__self__", None))
        if owner is not None and owner._engine_failed:
            return
        profiler = self.app.profiler
        start = profiler._now()
        try:
            if is_routine(routine := callback(*arguments)):
                self._coroutines.add(owner or holder, routine)
        except Exception as error:
            if any(error is argument for argument in arguments):  # It was handed an error, and chose to raise it.
                raise
            self._fail(owner or self._culprit(error) or holder, error)
        finally:
            name = getattr(callback, "__qualname__", type(callback).__name__).replace(".<locals>", "")
            profiler._add(name, "script", start)

    def _culprit(self, error: Exception) -> Component | None:
        """The script whose method, or whose lambda, raised an error."""
        selves = (frame.f_locals.get("self") for frame, _ in user_frames(error))
        return next(filter(None, map(self._ours, selves)), None)

    def _ours(self, thing: object) -> Component | None:
        return thing if isinstance(thing, Component) and thing in self._components else None

    def _fail(self, component: Component | None, error: Exception) -> None:
        """Raise the error, or show it and stop the script, as `app.on_error` says."""
        if self.app.on_error == "raise":
            raise error
        if component is None:
            self.app._errors.show(None, error)
        elif not component._engine_failed:
            assert component._engine_object is not None
            component._engine_failed, component._engine_live = True, False
            self.app._errors.show(component, error, f"{type(component).__name__} has stopped")

    def _revive(self, component: Component) -> None:
        self.app._check_open()
        if component._engine_failed and not component._engine_destroyed:
            component._engine_failed = False
            self.app._errors.clear(component)
            if not component._engine_awoken:
                self._wake(component)
            self._sync(component)

    def _reloaded(self) -> None:
        """The scripts' classes have changed."""
        self._by_kind, self._by_hook = {}, {}
        self.app._errors.clear(None)
        for component in list(self._components):
            self._revive(component)


def _order(component: Component) -> float:
    return component._engine_execution_order


def _overrides(component: Component, hook: str) -> bool:
    return getattr(type(component), hook) is not getattr(Component, hook)
