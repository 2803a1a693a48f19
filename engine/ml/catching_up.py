"""Running as many windows of a stream in one frame as there is time for."""

import math
import time

from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.component import MLComponent, driver_of
from framefit.engine.ml.stages import Running
from framefit.engine.ml.timing import FrameTiming
from framefit.inference.embedding import Blocking

_UNBUDGETED_SECONDS = 0.006  # A backlog has this much of each frame, where no budget gives a time.
_POLL_SECONDS = 0.00005


def catch_up(ml: MLComponent, budgets: Budgets) -> None:
    """While more windows wait, see the run in flight through and start the next."""
    driver, until, is_going = driver_of(ml), budgets.now() + _UNBUDGETED_SECONDS, True
    schedule = driver.schedule  # A callback that stops, rebuilds or destroys the component replaces it.
    while is_going and schedule is driver.schedule and schedule.is_recurring and ml.is_active:
        if driver.ready().built.backlog <= isinstance(driver.stage, Running):
            return
        with budgets.catching_up(ml):
            is_going = _step(ml, budgets, until)


def _step(ml: MLComponent, budgets: Budgets, until: float) -> bool:
    """It tells whether another may follow."""
    driver = driver_of(ml)
    run, seconds, layers = driver.stage, math.inf, math.inf
    if (run.ends_at if isinstance(run, Running) else driver.scheduled_end) is FrameTiming.NONE:
        seconds, layers = (0, 0) if budgets.must_wait(ml) else budgets.allowance(ml)
        if not (seconds and layers) or (seconds == math.inf and budgets.now() >= until):
            return False
    if not isinstance(run, Running):
        return driver.start_scheduled()
    if run.is_immediate:
        return False
    if run.ends_at is not FrameTiming.NONE:
        driver.finish()
    elif run.is_waiting:
        time.sleep(_POLL_SECONDS)
    elif run.job.progress == 1:
        driver.publish(run, wait=False)
    elif run.job.awaited is None:  # Its next slice did not fit.
        return False
    else:
        driver.attempt(lambda blocking: run.advance(blocking, seconds, layers), Blocking.NEVER)
    return True
