import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.inference import CommandBuffer, InputError, StateError, Tensor, Worker
from support import chain, doubler, live_gl_objects, picture_of, record_device_work, texture_of

X = np.arange(6, dtype="f4").reshape(2, 3)


def test_a_replay_sees_new_contents_and_its_outputs_keep_their_identity(gpu, backend):
    source, result = texture_of(gpu, np.zeros((8, 8, 4))), gpu.context.texture((8, 8), 4, dtype="f4")
    tensor, first, second = (
        Tensor.zeros((1, 4, 8, 8), "f4", backend),
        Worker(chain(2), backend),
        Worker(chain(3), backend),
    )
    with CommandBuffer() as commands:
        commands.texture_to_tensor(source, tensor)
        middle = commands.schedule_worker(first, tensor).peek_output()
        last = commands.schedule_worker(second, {"x": middle}).peek_output()
        commands.tensor_to_texture(last, result)
        for level in (0.25, 0.5):
            source.write(np.full((8, 8, 4), level, "f4"))
            commands.execute()
            assert (first.peek_output(), second.peek_output()) == (middle, last)
            assert_allclose(middle.numpy(), level + 2)
            assert_allclose(picture_of(result), level + 5)


def test_one_worker_can_be_recorded_twice_and_state_fed_back(backend):
    worker, state, commands = Worker(doubler(), backend), Tensor(X, backend), CommandBuffer()
    once = commands.schedule_worker(worker, state).peek_output()
    twice = commands.schedule_worker(worker, once).peek_output()
    commands.copy_tensor(twice, state)
    commands.execute()
    commands.execute()
    assert_array_equal([once.numpy(), state.numpy()], [8 * X, 16 * X])


def test_an_array_is_read_at_each_replay_and_other_runs_do_not_disturb_the_outputs(backend):
    worker, array, commands = Worker(doubler(), backend), X.copy(), CommandBuffer()
    output = commands.schedule_worker(worker, array).peek_output()
    array += 1
    commands.execute()
    borrowed = worker.schedule(-X).peek_output()
    assert_array_equal([output.numpy(), borrowed.numpy()], [2 * X + 2, -2 * X])
    commands.execute()
    with pytest.raises(StateError, match="borrowed"):
        borrowed.numpy()


def test_a_replay_allocates_nothing_and_dispose_frees_the_outputs(gpu, monkeypatch):
    worker, tensor = Worker(doubler(), "gpu"), Tensor(X, "gpu")
    CommandBuffer().schedule_worker(worker, tensor).schedule(tensor)
    before = live_gl_objects(gpu)
    with CommandBuffer() as commands, monkeypatch.context() as patch:
        commands.schedule_worker(worker, tensor)
        made = record_device_work(gpu, patch)
        commands.execute()
    assert made == []
    assert live_gl_objects(gpu) == before
    with pytest.raises(StateError, match="disposed"):
        commands.execute()


def test_what_changed_since_recording_is_refused(backend):
    worker, tensor, commands = Worker(doubler(("a", "b")), backend), Tensor(X, backend), CommandBuffer()
    with pytest.raises(InputError, match="borrowed"):
        commands.schedule_worker(worker, worker.schedule(X).peek_output())
    commands.schedule_worker(worker, tensor)
    tensor.reshape((3, 2))
    with pytest.raises(InputError, match="Record it again"):
        commands.execute()
    tensor.dispose()
    with pytest.raises(StateError, match="disposed"):
        commands.execute()


def test_outputs_stay_the_buffers_and_a_requested_readback_outlasts_a_replay(backend):
    array, commands = X.copy(), CommandBuffer()
    output = commands.schedule_worker(Worker(doubler(), backend), array).peek_output()
    commands.execute()
    output.readback_request()
    with pytest.raises(StateError, match="copy_output"):
        output.take_ownership()
    output.dispose()
    array += 1
    commands.execute()
    assert_array_equal([output.numpy(), output.numpy()], [2 * X, 2 * X + 2])
