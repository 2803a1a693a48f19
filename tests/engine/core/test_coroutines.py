"""Generators and `async def` scripts."""

import gc
import sys
import weakref

import numpy as np
import pytest

from framefit.engine import Budget, Component, FrameTiming, MLComponent
from framefit.inference import InputError, ModelError, StateError, Tensor
from support import chain, doubler


@pytest.fixture
def script(app):
    app.fps = 10
    app.run(1)
    return app.scene.create_object().add_component(Component())


def test_an_async_start_waits_for_frames_seconds_and_conditions(app, script):
    frames = []

    class Patient(Component):
        async def start(self):
            frames.append(self.time.frame)
            for wait in (
                self.wait_frames,
                lambda: self.wait_frames(3),
                lambda: self.wait_seconds(0.4),
                lambda: self.wait_seconds(0.4, unscaled=True),
                lambda: self.wait_seconds(0),
                lambda: self.wait_until(lambda: self.time.frame >= 22),
            ):
                await wait()
                frames.append(self.time.frame)

    app.time.scale = 0.5
    script.scene_object.add_component(Patient())
    app.run(25)
    assert frames == [2, 3, 6, 14, 18, 19, 22]


def test_a_generator_yields_frames_other_routines_and_readbacks(app, script, slow_fences):
    def inner(value):
        yield
        return value

    def outer():
        first = yield inner(1)
        second = yield script.start_coroutine(inner(2))
        third = yield Tensor([3], "gpu").readback_async()
        return first, second, third.tolist()

    task = script.start_coroutine(outer())
    app.run(5)
    assert not task.done()
    slow_fences.open = True
    app.step()
    assert task.result() == (1, 2, [3])


def test_stopping_pausing_and_destroying(app, script):
    log = []

    def count(name):
        try:
            while True:
                log.append(name)
                yield
        finally:
            log.append(name.upper())

    first = script.start_coroutine(count("a"))
    script.start_coroutine(count("b"))
    script.stop_coroutine(first)
    app.step()
    script.enabled = False
    app.step()
    script.enabled = True
    script.destroy()
    app.run(2)
    assert "".join(log) == "abAbbB"
    with pytest.raises(StateError, match="has not returned"):
        first.result()


def test_a_coroutine_can_stop_itself_and_a_later_one(app, script):
    log = []

    def run(name):
        yield
        script.stop_all_coroutines()
        log.append(name)
        yield
        log.append("too far")

    for name in "ab":
        script.start_coroutine(run(name))
    app.run(3)
    assert log == ["a"]


def test_mistakes_are_named(script):
    with pytest.raises(InputError, match=r"cannot yield 0\.5.*wait_seconds"):
        script.start_coroutine(each for each in [0.5])
    with pytest.raises(InputError, match="result of calling"):
        script.start_coroutine(print)
    with pytest.raises(InputError, match="finite number"):
        script.wait_seconds(-1)
    with pytest.raises(InputError, match=r"Eager\.update cannot await"):

        class Eager(Component):
            async def update(self): ...


@pytest.mark.parametrize("how", ["sync", "async", "scheduled"])
def test_awaiting_a_model(app, script, backend, how):
    ml = script.scene_object.add_component(MLComponent(doubler(), backend=backend))

    async def double_twice():
        await ml.when_loaded()
        value = 3
        for _ in range(2):
            ml.get_input().data[...] = value
            if how == "scheduled":
                ml.run_scheduled(False, FrameTiming.UPDATE, FrameTiming.NONE)
            else:
                ml.run_immediate(how == "sync")
            await ml.when_finished()
            value = ml.get_output().data.copy()
        return value

    task = script.start_coroutine(double_twice())
    while not task.done():
        app.step()
    np.testing.assert_array_equal(task.result(), np.full((2, 3), 12))


def test_a_wait_for_a_model_that_cannot_end_raises_in_the_script(app, script):
    async def outcome(wait):
        try:
            await wait
        except (ModelError, StateError) as error:
            return str(error)

    add = script.scene_object.add_component
    broken, slow = add(MLComponent(b"no model")), add(MLComponent(chain(), budget=Budget(layers=1)))
    broken.on_loading_failed = lambda error: None
    slow.wait_on_loading()
    slow.run_immediate(False)
    waits = broken.when_loaded(), broken.when_finished(), slow.when_finished()
    tasks = [script.start_coroutine(outcome(wait)) for wait in waits]
    app.run(2)
    assert not tasks[2].done()
    slow.cancel()
    app.step()
    assert [task.result() for task in tasks[:2]] == [str(broken.error)] * 2
    assert "cancelled" in tasks[2].result()


def test_an_ml_callback_may_be_async(app, script):
    frames = []

    async def loaded():
        frames.append(app.time.frame)
        await script.wait_frames(2)
        frames.append(app.time.frame)

    ml = script.scene_object.add_component(MLComponent(doubler()))
    ml.on_loading_finished = loaded
    ml.wait_on_loading()
    app.run(3)
    assert frames == [1, 3]


class Sleeper(Component):
    async def start(self):
        await self.wait_seconds(1000)


def test_destroying_objects_takes_steps_in_proportion_to_their_number(app):
    def lines_run(count):
        level, lines = app.scene.create_object(), []
        for _ in range(count):
            app.scene.create_object(parent=level).add_component(Sleeper())
        app.step()
        level.destroy()

        def trace(*event):
            lines.append(None)
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            app.step()
        finally:
            sys.settrace(earlier)
        return len(lines)

    assert lines_run(1000) < 11 * lines_run(100)


def test_what_is_destroyed_is_freed_without_the_garbage_collector(app):
    thing = app.scene.create_object()
    references = [weakref.ref(each) for each in (thing, thing.add_component(Sleeper()))]
    references.append(weakref.ref(thing.add_component(MLComponent())))
    app.step()
    gc.disable()
    try:
        thing.destroy()
        del thing
        app.step()
        assert [each() for each in references] == [None] * 3
    finally:
        gc.enable()
