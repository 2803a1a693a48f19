"""Work that belongs between a frame's models and the cameras that show their results."""

from framefit.engine.core.component import Component


class Prepass(Component):
    """It is prepared once a frame, before the cameras of a higher `render_order` and after the models of its own."""

    render_order: int = -10

    def prepare(self) -> None:
        raise NotImplementedError
