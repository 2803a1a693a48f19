"""The base of every script."""

import inspect
import math
from collections.abc import Callable
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, Never, Protocol

import moderngl

from framefit.engine.core.clock import Time, check_seconds
from framefit.engine.core.coroutines import Routine, Task, Wait
from framefit.engine.core.hierarchy import Hierarchy
from framefit.engine.core.input import Input
from framefit.engine.core.lifecycle import FRAME_HOOKS, C, Hooks, state_of
from framefit.engine.core.scene import Scene, SceneObject
from framefit.engine.core.spelling import suggestion
from framefit.engine.core.transform import Transform
from framefit.inference import InputError, StateError


class AppLike(Protocol):
    """What the engine's own components know of the app. Users' scripts see the whole `App`."""

    scene: Scene
    time: Time
    input: Input
    size: tuple[int, int]
    volume: float
    draw: Any  # These three come from packages that are built on this one.
    profiler: Any
    overlay: Any

    @property
    def context(self) -> moderngl.Context: ...

    @property
    def density(self) -> float: ...

    @property
    def is_running(self) -> bool: ...

    def quit(self) -> None: ...


class Component(Hooks):
    """A script on a scene object. Subclass it, and override the hooks that you need, such as `update`.

    An annotated class attribute is a script input. You can set it by keyword, as in `Spin(speed=90)`, or in a scene
    file. The engine's own components take their inputs in the same way.
    """

    _engine_enabled = True
    _engine_execution_order = 0.0

    def __init__(self, *unnamed: Never, **inputs: Any) -> None:
        known = [name for cls in type(self).__mro__ for name in inspect.get_annotations(cls) if name[0] != "_"]
        if unnamed:
            raise InputError(
                f"{type(self).__name__} takes its inputs by keyword. It has: {', '.join(known) or 'none'}."
            )
        for name, value in inputs.items():
            if name not in known and name not in ("enabled", "execution_order"):
                hint = suggestion(name, known) or " An input is a class attribute with an annotation."
                raise InputError(f"{type(self).__name__} has no input {name!r}.{hint}")
            setattr(self, name, value)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if vars(cls).get("__eq__", object.__eq__) is not object.__eq__:
            raise InputError(f"{cls.__name__} cannot define __eq__: a component is equal only to itself.")
        for name in ("__eq__", "__hash__"):  # In the class itself, so that @dataclass leaves them alone.
            setattr(cls, name, getattr(object, name))
        # As plain class attributes these would hide the properties, and changing them later would do nothing.
        for name, check in ("enabled", bool), ("execution_order", partial(checked_rank, "execution_order")):
            if name in vars(cls) and not isinstance(vars(cls)[name], property):
                setattr(cls, f"_engine_{name}", check(vars(cls)[name]))
                delattr(cls, name)
        for name in ("awake", "on_enable", "start", *FRAME_HOOKS, "on_disable", "on_destroy"):
            hook, unitys = vars(cls).get(name), name.title().replace("_", "")
            if hook is None and inspect.isfunction(vars(cls).get(unitys)):
                raise InputError(f"{cls.__name__}.{unitys} would never be called. Name it {name}.")
            if name != "start" and (inspect.iscoroutinefunction(hook) or inspect.isgeneratorfunction(hook)):
                raise InputError(
                    f"{cls.__name__}.{name} cannot await or yield. Only start can. Use start_coroutine from the others."
                )

    # These are looked up once, since a thousand scripts may each use them in every frame.

    @cached_property
    def scene_object(self) -> SceneObject:
        """The object that this component was added to."""
        scene_object: SceneObject = state_of(self).scene_object
        return scene_object

    @cached_property
    def app(self) -> AppLike:
        """The `App` that runs it."""
        app: AppLike = self.scene_object.scene.app
        return app

    @cached_property
    def transform(self) -> Transform:
        """The position, rotation and scale of its object."""
        return self.scene_object.transform

    @cached_property
    def time(self) -> Time:
        """The time of this frame. It is the same as `app.time`."""
        return self.app.time

    @cached_property
    def input(self) -> Input:
        """The keys, the mouse and the gamepads. It is the same as `app.input`."""
        return self.app.input

    @property
    def enabled(self) -> bool:
        """Whether it is switched on. A disabled component gets no frame hooks, and its coroutines pause."""
        return self._engine_enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        if (state := self._engine_state) is None:
            self._engine_enabled = bool(value)
        elif not state.is_destroyed:
            state.loop.check_thread()
            self._engine_enabled = bool(value)
            state.sync()

    @property
    def is_active(self) -> bool:
        """Whether it, its object and all that object's parents are enabled, and no exception has stopped it."""
        state = self._engine_state
        return state is not None and state.is_enabled and not state.has_failed

    @property
    def is_destroyed(self) -> bool:
        """Whether it has been removed from its object."""
        return self._engine_state is not None and self._engine_state.is_destroyed

    @property
    def execution_order(self) -> float:
        """Its place among the components in each hook. You can set it in the class, by keyword, or at any time.

        A lower number runs first, and equals run in the order that they were added. It is 0 by default.
        """
        return self._engine_execution_order

    @execution_order.setter
    def execution_order(self, value: float) -> None:
        self._engine_execution_order = checked_rank("execution_order", value)
        if self._engine_state is not None:
            self._engine_state.lifecycle.forget_selections(self)

    def get_component(self, kind: type[C]) -> C | None:
        """Give the first component of a class on the same object, or None if there is none."""
        return self.scene_object.get_component(kind)

    def start_coroutine(self, routine: Routine) -> Task:
        """Run a generator or an `async def` call up to its first wait. It goes on in later frames, after `update`."""
        state = state_of(self)
        state.loop.check_open()
        if state.is_destroyed:
            raise StateError(f"This {type(self).__name__} has been destroyed.")
        return state.lifecycle.coroutines.add(state, routine)

    def stop_coroutine(self, task: Task) -> None:
        """End a coroutine. `task` is what `start_coroutine` returned."""
        if not isinstance(task, Task):
            raise InputError(f"stop_coroutine takes what start_coroutine returned, not {task!r}.")
        state_of(self).lifecycle.coroutines.stop(task)

    def stop_all_coroutines(self) -> None:
        """End every coroutine that this component has started."""
        state_of(self).lifecycle.coroutines.stop_all(state_of(self))

    def wait_frames(self, count: int = 1) -> Wait:
        """Give something that a coroutine can await or yield, to go on `count` frames later."""
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"A number of frames is a whole number from 0 up, not {count!r}.")
        time = self.app.time
        frame = time.frame + count
        return Wait(lambda: time.frame >= frame)

    def wait_seconds(self, seconds: float, *, unscaled: bool = False) -> Wait:
        """Give something that a coroutine can await or yield, to go on after some seconds.

        With `unscaled` the wait ignores `time.scale`, so it also ends while the game is paused.
        """
        time, name = self.app.time, "unscaled_elapsed" if unscaled else "elapsed"
        moment = getattr(time, name) + check_seconds("A wait", seconds) - 1e-9
        return Wait(lambda: getattr(time, name) >= moment)

    def wait_until(self, condition: Callable[[], object]) -> Wait:
        """Give something that a coroutine can await or yield, to go on once `condition()` is true.

        The condition is tried once a frame.
        """
        if not callable(condition):
            raise InputError(f"wait_until takes a function, such as a lambda, not {condition!r}.")
        return Wait(condition)

    def destroy(self, delay: float = 0) -> None:
        """Remove this component after the next `late_update`, or the first that is `delay` seconds from now."""
        state_of(self).loop[Hierarchy].doom(state_of(self), delay)

    def clear_error(self) -> None:
        """Let a script that an exception stopped run again. If `awake` or `start` failed, it is repeated."""
        state_of(self).revive()


def checked_rank(name: str, value: float) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{name} is a number, not {value!r}.")
    return value
