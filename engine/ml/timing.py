"""The points in a frame where runs start and end, and the states of a model."""

from enum import Enum


class FrameTiming(Enum):
    NONE = "none"
    UPDATE = "update"
    LATE_UPDATE = "late_update"
    ON_RENDER = "on_render"


class ModelState(Enum):
    NOT_READY = "not_ready"
    LOADING = "loading"
    IDLE = "idle"
    RUNNING = "running"
    LOADING_ERROR = "loading_error"
