"""The base of every script."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from framefit.inference.errors import InputError, StateError

if TYPE_CHECKING:
    import moderngl

    from framefit.engine.app import App
    from framefit.engine.clock import Time
    from framefit.engine.coroutines import Routine
    from framefit.engine.input import Input
    from framefit.engine.scene import SceneObject
    from framefit.engine.transform import Transform


class Component:
    """A script on a scene object. Override the hooks that you need.

    An annotated class attribute is a script input, which can be set by keyword: `Spin(speed=90)`.
    """

    _object: SceneObject | None = None
    _enabled = True
    _started = False
    _destroyed = False

    def __init__(self, **inputs: Any) -> None:
        known = [name for cls in type(self).__mro__ for name in inspect.get_annotations(cls) if name[0] != "_"]
        for name, value in inputs.items():
            if name not in known and name != "enabled":
                raise InputError(f"{type(self).__name__} has no input {name!r}. It has: {', '.join(known) or 'none'}.")
            setattr(self, name, value)

    @property
    def scene_object(self) -> SceneObject:
        if self._object is None:
            raise StateError(f"This {type(self).__name__} is not in a scene yet. Add it with add_component first.")
        return self._object

    @property
    def app(self) -> App:
        return self.scene_object.scene.app

    @property
    def transform(self) -> Transform:
        return self.scene_object.transform

    @property
    def time(self) -> Time:
        return self.app.time

    @property
    def input(self) -> Input:
        return self.app.input

    @property
    def enabled(self) -> bool:
        """A disabled component gets no frame hooks, and its coroutines pause."""
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        if bool(value) == self._enabled or self._destroyed:
            return
        self._enabled = bool(value)
        if self._object is not None:
            (self.on_enable if value else self.on_disable)()

    @property
    def is_active(self) -> bool:
        """Whether it is in a scene and enabled."""
        return self._object is not None and self._enabled

    def start_coroutine(self, routine: Routine) -> None:
        """Run a generator or an `async def` call, a step each frame after `update`. `yield` waits one frame."""
        self.scene_object.scene._coroutines.add(self, routine)

    def destroy(self) -> None:
        """Remove this component after the next `late_update`."""
        self.scene_object.scene._doomed.append(self)

    def awake(self) -> None:
        """When it is added."""

    def on_enable(self) -> None:
        """After `awake`, and whenever it is enabled again."""

    def start(self) -> None:
        """At the top of its first frame."""

    def fixed_update(self) -> None:
        """Once for every `time.fixed_delta` that has passed."""

    def update(self) -> None:
        """Once a frame."""

    def late_update(self) -> None:
        """Once a frame, after every `update`."""

    def on_render_image(self, source: moderngl.Texture, destination: moderngl.Framebuffer) -> None:
        """A post effect: draw what the cameras drew, `source`, into `destination`, which is bound."""

    def on_render(self) -> None:
        """Draw over the frame, with `app.draw` or with moderngl."""

    def on_disable(self) -> None:
        """When it is disabled, and before `on_destroy`."""

    def on_destroy(self) -> None:
        """When it, its object or the app goes away."""
