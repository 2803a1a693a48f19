"""The points in a frame where runs start and end, and the states of a model."""

from enum import Enum


class FrameTiming(Enum):
    """A point of the frame at which a run of an `MLComponent` can start or end."""

    NONE = "none"
    """No point. A run with this end has no deadline."""
    UPDATE = "update"
    """Before the scripts' `fixed_update` and `update`."""
    LATE_UPDATE = "late_update"
    """After the scripts' `update`, and before their `late_update`."""
    ON_RENDER = "on_render"
    """After the cameras have drawn, and before the scripts' `on_render`."""


class ModelState(Enum):
    """What an `MLComponent` is doing."""

    NOT_READY = "not_ready"
    """It has not started to load."""
    LOADING = "loading"
    """It is loading, a little in each frame."""
    IDLE = "idle"
    """It has loaded, and no run is in flight."""
    RUNNING = "running"
    """A run has started, and has not yet published its outputs."""
    LOADING_ERROR = "loading_error"
    """Loading failed, and `MLComponent.error` says why."""
