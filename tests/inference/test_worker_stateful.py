"""Random calls on a worker, against a simple model of what should happen."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from framefit.inference import InputError, StateError, Tensor, Worker
from support import chain, live_gl_objects

LAYERS = 3
MODEL = chain(LAYERS, (1, 4, "h", 2))  # Adds LAYERS.
pictures = st.builds(lambda number, rows: np.full((1, 4, rows, 2), number, "f4"), st.integers(-9, 9), st.integers(1, 2))


class Workers(RuleBasedStateMachine):
    def __init__(self, backend):
        super().__init__()
        self.backend, self.stale_runs, self.expired, self.owned, self.readbacks = backend, [], [], [], []
        self.begin()

    def begin(self):
        self.worker = Worker(MODEL, self.backend)
        self.given = self.expected = self.run = self.state = self.borrowed = None
        self.progress = 0

    def let_go(self):
        self.stale_runs += [self.run] * (self.state == "running")
        self.expired += [self.borrowed] * (self.borrowed is not None)
        self.borrowed, self.progress = None, 0

    def start(self, inputs, contents):
        run = self.worker.start_manual_schedule(inputs)
        self.let_go()
        self.run, self.state, self.expected = run, "running", contents + LAYERS

    @rule(picture=pictures, place=st.sampled_from([None, "cpu", "gpu"]))
    def set_input(self, picture, place):
        self.worker.set_input(Tensor(picture, place) if place else picture)
        self.given = picture

    @rule()
    def start_with_the_last_input(self):
        if self.given is None:
            with pytest.raises((InputError, StateError)):
                self.worker.start_manual_schedule()
        else:
            self.start(None, self.given)

    @rule(picture=pictures, whole=st.booleans())
    def start_and_then_change_the_input(self, picture, whole):
        self.start(picture, picture.copy())
        picture += 100
        self.given = picture
        if whole:
            self.flush(False)

    @precondition(lambda self: self.state == "done")
    @rule()
    def feed_back(self):
        self.borrowed = self.worker.peek_output()
        self.start(self.borrowed, self.expected)
        self.given = None  # It has expired.

    @rule(wrong=st.sampled_from([{"z": 0}, np.zeros((1, 3, 2, 2), "f4"), np.zeros((1, 4, 2, 2), "i8"), "text"]))
    def a_mistake_changes_nothing(self, wrong):
        with pytest.raises(InputError):
            self.worker.schedule(wrong)

    @rule(rows=st.integers(1, 3))
    def prepare(self, rows):
        self.worker.prepare_for_input((1, 4, rows, 2))

    @precondition(lambda self: self.run)
    @rule(layers=st.integers(1, 2))
    def advance(self, layers):
        if self.state == "cancelled":
            with pytest.raises(StateError):
                self.run.advance(layers=layers)
        elif self.run.advance(layers=layers):
            self.state = "done"

    @rule(blocking=st.booleans())
    def flush(self, blocking):
        self.worker.flush_schedule(blocking)
        if self.state == "running":
            self.worker.peek_output()  # This waits for an input that is still on its way from the other backend.
            self.state = "done"

    @precondition(lambda self: self.run)
    @rule()
    def cancel(self):
        self.run.cancel()
        self.state = "cancelled" if self.state == "running" else self.state

    @rule(way=st.sampled_from(["peek", "copy", "own", "request"]))
    def take_the_output(self, way):
        if self.state != "done":
            with pytest.raises(StateError):
                self.worker.peek_output()
        elif way == "peek":
            self.borrowed = self.worker.peek_output()
        elif way == "request":
            self.readbacks.append((self.worker.peek_output().readback_async(), self.expected))
        else:
            tensor = self.worker.copy_output() if way == "copy" else self.worker.peek_output().take_ownership()
            self.borrowed = None if tensor is self.borrowed else self.borrowed
            self.owned.append((tensor, self.expected))

    @rule()
    def dispose(self):
        self.worker.dispose()
        self.let_go()
        with pytest.raises(StateError):
            self.worker.schedule()
        self.begin()

    @invariant()
    def progress_never_falls_and_is_whole_only_at_the_end(self):
        assert self.progress <= self.worker.schedule_progress
        self.progress = self.worker.schedule_progress
        assert (self.progress == 1) == (self.state == "done")

    @invariant()
    def nothing_shows_other_data(self):
        for tensor, expected in self.owned + [(self.borrowed, self.expected)] * (self.borrowed is not None):
            np.testing.assert_array_equal(tensor.numpy(), expected)
        for use in [tensor.numpy for tensor in self.expired] + [run.advance for run in self.stale_runs]:
            with pytest.raises(StateError):
                use()

    def teardown(self):
        self.worker.dispose()
        for readback, expected in self.readbacks:
            np.testing.assert_array_equal(readback.result(), expected)


def test_random_calls(backend, gpu):
    before = live_gl_objects(gpu)
    run_state_machine_as_test(lambda: Workers(backend), settings=settings(max_examples=60, stateful_step_count=40))
    assert live_gl_objects(gpu) == before
