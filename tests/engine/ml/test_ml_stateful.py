"""Random calls to an ML component, against a simple model of what the API promises."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from framefit.engine import App, Budget, FrameTiming, InputPlaceholder, MLComponent, ModelState, Transformer
from framefit.inference import FramefitError, InputError, StateError, Tensor
from support import FakeClock, built, chain, texture_of

LAYERS = 3
MODEL = chain(LAYERS, (1, 4, 2, 2))
UPDATE, NONE = FrameTiming.UPDATE, FrameTiming.NONE
POINTS = [UPDATE, FrameTiming.LATE_UPDATE, FrameTiming.ON_RENDER]
AUTOMATIC = "the end that suits the budget"


@dataclass
class Flight:
    value: int
    frame: int
    start: FrameTiming
    end: FrameTiming
    is_immediate: bool
    layers: int = 0
    advanced_in: int = -1


class Promise:
    """The component as the manual tells it. The network adds one in each layer."""

    def __init__(self):
        self.is_built = self.enabled = True
        self.frame = self.input = self.output = self.unreported = 0
        self.output_frame = self.flight = self.due = self.budget = None
        self.recurring = self.auto_run = self.has_failed = False
        self.reports = []
        self.used = 0  # Layers that run between two frames come out of the budget of the second.
        self.kind, self.level, self.is_gone = "data", 0, False  # These describe the input's texture or tensor.
        self.scale, self.bias, self.is_cropped_away = 1, 0, False

    def captured(self):
        if self.kind != "texture":
            return self.input if self.kind == "data" else self.level
        return (0 if self.is_cropped_away else self.level) * self.scale + self.bias

    def recur(self):
        self.due, self.recurring = (POINTS[2], AUTOMATIC), True

    def launch(self, start, end, is_immediate):
        if self.is_gone:
            self.has_failed = True
            return self.stop()
        if end is AUTOMATIC:
            end = NONE if self.budget else start
        self.flight = Flight(self.captured() + LAYERS, self.frame, start, end, is_immediate)
        self.advance()
        if end is start:
            self.publish()

    def advance(self):
        flight = self.flight
        left = LAYERS - flight.layers
        layers = min(left, max(0, self.budget - self.used)) if self.budget and flight.end is NONE else left
        flight.layers += layers
        self.used += layers if self.budget else 0
        flight.advanced_in = self.frame

    def publish(self):
        flight, self.flight = self.flight, None
        self.output, self.output_frame = flight.value, flight.frame
        if flight.is_immediate:
            self.unreported += 1
        else:
            self.report()

    def report(self):
        self.reports.append((self.frame, self.output))

    def stop(self):
        self.due, self.recurring = None, False

    def cancel(self):
        self.stop()
        self.flight, self.unreported = None, 0

    def step(self):
        self.frame += 1
        for point in POINTS if self.enabled else ():
            if (flight := self.flight) is not None:
                if flight.end is NONE and not self.budget:
                    flight.layers = LAYERS
                if flight.end is point or (flight.end is NONE and flight.layers >= LAYERS):
                    self.publish()
            while point is UPDATE and self.unreported:
                self.unreported -= 1
                self.report()
            if (flight := self.flight) is not None:
                if flight.start is point and flight.advanced_in != self.frame:
                    self.advance()
            elif self.due and self.due[0] is point:
                end, self.due = self.due[1], self.due if self.recurring else None
                self.launch(point, end, is_immediate=False)
        self.used = 0


class Machine(RuleBasedStateMachine):
    app = None

    @initialize()
    def begin(self):
        self.app = App("headless", (4, 4), clock=FakeClock())
        self.input = InputPlaceholder(layout="NCHW", filter="nearest")
        self.ml, self.promise, self.reports = built(self.app, MODEL, placeholders=[self.input]), Promise(), []
        self.ml.on_running_failed = lambda error: None
        self.ml.on_running_finished = lambda: self.reports.append((self.app.time.frame, self.output()))

    def teardown(self):
        if self.app is not None:
            self.app.close()

    def output(self):
        (value,) = set(self.ml.get_output().data.flat)
        return value

    def accepts(self, call):
        """Makes a run call, which must be refused exactly when the component is loading or running."""
        if self.promise.is_built and self.promise.flight is None:
            call()
            return True
        with pytest.raises(StateError):
            call()
        return False

    @rule(frames=st.integers(1, 4))
    def step(self, frames):
        if not self.promise.is_built:
            self.wait_on_loading()  # How many frames loading takes is not promised.
        for _ in range(frames):
            self.app.step()
            self.promise.step()

    @rule(value=st.integers(1, 99))
    def write(self, value):
        if self.promise.is_built:
            self.ml.get_input().data[...] = self.promise.input = value

    @rule(sync=st.booleans())
    def run_immediate(self, sync):
        if self.accepts(lambda: self.ml.run_immediate(sync)):
            self.promise.launch(UPDATE, UPDATE if sync else NONE, is_immediate=True)

    @rule(recurring=st.booleans(), start=st.sampled_from(POINTS), end=st.sampled_from([NONE, NONE, *POINTS]))
    def run_scheduled(self, recurring, start, end):
        if self.accepts(lambda: self.ml.run_scheduled(recurring, start, end)):
            self.promise.due, self.promise.recurring = (start, end), recurring

    @rule(layers=st.sampled_from([None, 1, 2]))
    def set_budget(self, layers):
        self.ml.budget, self.promise.budget = layers and Budget(layers=layers), layers

    @rule(kind=st.sampled_from(["data", "tensor", "texture", "texture"]), level=st.integers(100, 199))
    def set_source(self, kind, level):
        if kind == "texture":
            self.input.texture = texture_of(self.app, np.full((2, 2, 4), level))
        else:
            self.input.tensor = Tensor(np.full((1, 4, 2, 2), level, "f4"), "gpu") if kind == "tensor" else None
        self.promise.kind, self.promise.level, self.promise.is_gone = kind, level, False

    @rule()
    def lose_source(self):
        if self.promise.kind != "data":
            self.input.texture.release() if self.promise.kind == "texture" else self.input.tensor.dispose()
            self.promise.is_gone = True

    @rule(name=st.sampled_from(["scale", "bias"]), value=st.integers(1, 3))
    def set_conversion(self, name, value):
        setattr(self.input, name, value)
        setattr(self.promise, name, value)

    @rule(away=st.booleans(), anew=st.booleans())
    def set_crop(self, away, anew):
        if anew or self.input.transformer is None:
            self.input.transformer = Transformer(fill_color=(0, 0, 0, 0))
        self.input.transformer.crop, self.promise.is_cropped_away = (2 * away, 0, 1, 1), away

    @rule(name=st.sampled_from(["budget", "auto_run", "priority", "on_running_finished", "scale", "transformer"]))
    def set_nonsense(self, name):
        with pytest.raises(InputError, match=name):
            setattr(self.ml if hasattr(self.ml, name) else self.input, name, "much")

    @rule(is_on=st.booleans())
    def set_auto_run(self, is_on):
        promise = self.promise
        self.ml.auto_run = promise.auto_run = is_on
        if is_on and promise.is_built:
            promise.recur()
        elif promise.due and promise.due[1] is AUTOMATIC:
            promise.stop()

    @rule(name=st.sampled_from(["stop", "cancel"]))
    def end(self, name):
        getattr(self.ml, name)()
        getattr(self.promise, name)()

    @rule(enabled=st.sampled_from([True, True, False]))
    def enable(self, enabled):
        self.ml.enabled = self.promise.enabled = enabled

    @rule()
    def build(self):
        self.ml.build()
        promise = self.promise
        promise.cancel()
        promise.has_failed = False
        promise.is_built, promise.input, promise.output, promise.output_frame = False, 0, 0, None

    @rule()
    def wait_on_loading(self):
        self.ml.wait_on_loading()
        if self.promise.auto_run and not self.promise.is_built:
            self.promise.recur()
        self.promise.is_built = True

    @rule()
    def wait_on_running(self):
        self.ml.wait_on_running()
        if self.promise.flight is not None:
            self.promise.flight.end = UPDATE
            self.promise.advance()
            self.promise.publish()

    @invariant()
    def agrees(self):
        ml, promise = self.ml, self.promise
        state = ModelState.RUNNING if promise.flight else ModelState.IDLE if promise.is_built else ModelState.LOADING
        assert (ml.state, ml.is_recurring, ml.output_frame) == (state, promise.recurring, promise.output_frame)
        assert self.reports == promise.reports
        assert isinstance(ml.error, FramefitError) if promise.has_failed else ml.error is None
        assert not promise.is_built or self.output() == promise.output


@pytest.mark.filterwarnings("ignore:A run with a deadline")
def test_random_calls_do_what_is_promised(gpu, prompt_fences, monkeypatch):
    monkeypatch.setattr(gpu, "blocks", True)
    run_state_machine_as_test(Machine, settings=settings(max_examples=60, stateful_step_count=40))


CALLS = {
    "build": (),
    "get_input": (),
    "get_output": (),
    "run_immediate": (True,),
    "run_scheduled": (True, UPDATE, NONE),
    "wait_on_loading": (),
    "wait_on_running": (),
    "when_loaded": (),
    "when_finished": (),
}


def test_every_call_is_refused_from_another_thread_and_after_the_end(app, backend):
    def refused(ml, message, call=lambda method, *arguments: method(*arguments), calls=CALLS):
        for name, arguments in calls.items():
            with pytest.raises(StateError, match=message):
                call(getattr(ml, name), *arguments)

    ml, other = built(app, MODEL, backend=backend), built(app, MODEL, backend=backend)
    ml.run_immediate(False)
    with ThreadPoolExecutor(1) as thread:
        refused(ml, "one thread", lambda *call: thread.submit(*call).result(), CALLS | {"stop": (), "cancel": ()})
    ml.wait_on_running()
    assert (ml.get_output().data == LAYERS).all()
    ml.destroy()
    app.step()
    refused(ml, "destroyed")
    app.close()
    refused(other, "closed")
    with pytest.raises(StateError, match="not in a scene"):
        MLComponent(MODEL).build()
