"""A trigger joined to a response, for scenes with no code."""

from typing import Literal, get_args

from framefit.engine.core.component import Component
from framefit.engine.core.scene import SceneObject
from framefit.engine.ml.component import MLComponent, driver_of
from framefit.engine.ml.timing import FrameTiming, ModelState
from framefit.inference import InputError
from framefit.inference.embedding import check_choice

Trigger = Literal["start", "key", "click", "interval", "loading_finished", "running_finished"]
Switch = Literal["enable", "disable", "toggle"]
Response = Literal["build", "run_immediate", "run_scheduled", "stop", "cancel", Switch]


class Behavior(Component):
    """Joins one trigger to one response, so that a scene file can react with no code.

    It responds in `update`. It watches a model without taking its callbacks, so any number can watch one. A run that is
    asked for before the model is built waits for it. One asked for during another run is left out.
    """

    trigger: Trigger = "start"
    """What it waits for. "start" comes once, in its first frame."""
    key: str = "space"
    """The name of the key, for the trigger "key"."""
    button: str = "mouse_left"
    """The name of the mouse button, for the trigger "click"."""
    seconds: float = 1.0
    """The time between responses, for the trigger "interval"."""
    source: MLComponent | None = None
    """The model whose loading or running it waits for. None means the one on its own object."""

    response: Response = "run_immediate"
    """What it does to `target`. It calls that method of an `MLComponent`, or else sets `enabled`."""
    target: Component | SceneObject | None = None
    """The component or object that it acts on. None means its own object.

    A response for a model goes to the object's `MLComponent`.
    """
    sync: bool = False
    """The argument of `MLComponent.run_immediate`, for that response."""
    recurring: bool = True
    """Whether the response "run_scheduled" starts runs that recur."""
    run_start: FrameTiming = FrameTiming.ON_RENDER
    """The point of the frame at which the response "run_scheduled" starts its runs."""
    run_end: FrameTiming = FrameTiming.NONE
    """The point of the frame at which the response "run_scheduled" ends its runs."""

    _seen: object = None
    _waited = 0.0
    _is_due = False

    def awake(self) -> None:
        check_choice("trigger", self.trigger, *get_args(Trigger))
        check_choice("response", self.response, *get_args(Response))
        for name in (self.key, self.button):
            self.input.is_held(name)
        if not self.seconds > 0 or self.run_start is FrameTiming.NONE:
            raise InputError(
                f"A Behavior needs seconds above 0 and a run_start, not {self.seconds} and {self.run_start}."
            )

    def start(self) -> None:
        if self.response not in get_args(Switch):
            self._model_of(self.target)
        self._is_due = self.trigger == "start"

    def update(self) -> None:
        self._is_due |= self._is_triggered()
        if self._is_due:
            self._is_due = not self._respond()

    def _is_triggered(self) -> bool:
        match self.trigger:
            case "key" | "click":
                return self.input.was_pressed(self.key if self.trigger == "key" else self.button)
            case "interval":
                times, self._waited = divmod(self._waited + self.time.delta, self.seconds)
                return times > 0
            case "loading_finished":
                before, self._seen = self._seen, driver_of(self._model_of(self.source)).idle
                return self._seen not in (None, before)
            case "running_finished":
                before, self._seen = self._seen, driver_of(self._model_of(self.source)).reported
                return self._seen not in (0, before)
        return False

    def _respond(self) -> bool:
        """False if it must try again."""
        if self.response in get_args(Switch):
            target = self.target or self.scene_object
            target.enabled = not target.enabled if self.response == "toggle" else self.response == "enable"
            return True
        ml = self._model_of(self.target)
        if self.response in ("build", "stop", "cancel"):
            getattr(ml, self.response)()
        elif ml.state is ModelState.IDLE and self.response == "run_immediate":
            ml.run_immediate(self.sync)
        elif ml.state is ModelState.IDLE:
            ml.run_scheduled(self.recurring, self.run_start, self.run_end)
        else:
            return ml.state is ModelState.RUNNING
        return True

    def _model_of(self, given: Component | SceneObject | None) -> MLComponent:
        owner = given or self.scene_object
        found = owner.get_component(MLComponent) if isinstance(owner, SceneObject) else owner
        if not isinstance(found, MLComponent):
            name = repr(owner.name) if isinstance(owner, SceneObject) else f"a {type(owner).__name__}"
            raise InputError(
                f"A Behavior from {self.trigger} to {self.response} needs an MLComponent, and {name} has none."
            )
        return found
