"""How a lens's component tells of a failure that came from a thread or a model."""

from collections.abc import Callable
from typing import ClassVar

from framefit.engine.core import rules
from framefit.engine.core.lifecycle import state_of
from framefit.engine.vision import settings


class Fallible(settings.Checked):
    on_failed: Callable[[Exception], object] | None = None
    """A function that is called with the error if it fails. Without one, the error is raised as a script's is."""

    _RULES: ClassVar[dict[str, rules.Rule]] = {"on_failed": rules.FUNCTION}
    _has_reported = False

    def _report_once(self, error: Exception | None) -> None:
        if error is not None and not self._has_reported:
            self._has_reported = True
            if self.on_failed is None:
                raise error
            state_of(self).call_back(self.on_failed, error)
