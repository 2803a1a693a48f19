"""Awaiting while an asyncio loop runs, as it does in a notebook."""

import asyncio

import pytest

from framefit.engine import Component
from framefit.inference import StateError


def test_a_script_resumes_in_the_same_frames_as_with_no_loop(app):
    class Waiter(Component):
        async def start(self):
            first, self.seen = self.time.frame, []
            for make in (self.app.capture_frame_async, self.wait_frames, lambda: self.start_coroutine(self.inner())):
                self.seen.append((type(await make()).__name__, self.time.frame - first))

        async def inner(self):
            await self.wait_frames(3)
            return 5

    def play():
        waiter = app.scene.create_object().add_component(Waiter())
        app.run(10)
        return waiter.seen

    async def in_a_loop():
        return play()

    assert asyncio.run(in_a_loop()) == play() == [("ndarray", 1), ("NoneType", 2), ("int", 6)]


def test_asyncios_tasks_await_the_engine_and_can_be_cancelled(app):
    script = app.scene.create_object().add_component(Component())

    async def answer():
        await script.wait_frames(2)
        return 42

    async def main():
        never = asyncio.ensure_future(script.wait_until(lambda: False))
        results = asyncio.gather(script.start_coroutine(answer()), app.capture_frame_async(), script.wait_frames(4))
        while not results.done():
            await asyncio.sleep(0)
            app.step()
        never.cancel()
        with pytest.raises(asyncio.CancelledError):
            await never
        return results.result()

    number, picture, _ = asyncio.run(main())
    assert (number, picture.shape) == (42, (48, 64, 3))
    assert app.time.frame >= 4


def test_a_cancelled_future_fails_the_script_that_awaits_it(app):
    async def main():
        future = asyncio.get_running_loop().create_future()

        async def wait():
            await future

        app.scene.create_object().add_component(Component()).start_coroutine(wait())
        future.cancel()
        with pytest.raises(StateError, match="was cancelled"):
            app.step()

    asyncio.run(main())
