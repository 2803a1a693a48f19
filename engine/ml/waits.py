"""What a coroutine awaits of an ML component. Each raises in the coroutine if its event can no longer come."""

from __future__ import annotations

from typing import TYPE_CHECKING

from framefit.engine.core.coroutines import Wait
from framefit.engine.ml.timing import ModelState
from framefit.inference import StateError

if TYPE_CHECKING:
    from framefit.engine.ml.component import MLComponent


def for_loading(ml: MLComponent) -> Wait:
    def check() -> None:
        ml._check_usable()
        if ml.state is ModelState.LOADING_ERROR and ml.error is not None:
            raise ml.error

    return Wait(lambda: ml.is_destroyed or ml.state not in (ModelState.NOT_READY, ModelState.LOADING), check)


def for_result(ml: MLComponent) -> Wait:
    reported, old_error = ml._reported, ml.error

    def is_over() -> bool:
        loading = ml.state is ModelState.LOADING or not (ml._engine_started or ml.is_destroyed)
        return ml._reported > reported or not (loading or ml._flight or ml._is_due or ml._unreported)

    def check() -> None:
        if ml._reported == reported:
            if ml.error is not None and ml.error is not old_error:
                raise ml.error
            raise StateError("No run is on its way: none was started, or it was cancelled.")

    return Wait(is_over, check)
