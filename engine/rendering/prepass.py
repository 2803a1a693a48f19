"""Work that belongs between a frame's models and the cameras that show their results."""

from framefit.engine.core.component import Component


class Prepass(Component):
    """It is prepared once a frame, before the cameras of a higher `render_order` and after the models of its own."""

    render_order: int = -10
    """It does its work before the cameras that have a higher number.

    If its source is a camera's target, give it a higher number than that camera's.
    """

    def prepare(self) -> None:
        """The engine calls this once a frame. @private"""
        raise NotImplementedError
