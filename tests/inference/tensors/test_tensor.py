import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from framefit.inference import InputError, StateError, Tensor, Worker, poll_readbacks
from support import doubler, held_thread, live_gl_objects, record_device_work

X = np.arange(6, dtype="f4").reshape(2, 3)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_type_comes_back_as_it_went(backend, dtype):
    array = (X - 2 * (np.dtype(dtype).kind in "if")).astype(dtype)
    tensor = Tensor(array, backend)
    assert (tensor.shape, tensor.dtype, tensor.size, tensor.capacity, tensor.backend) == ((2, 3), dtype, 6, 6, backend)
    assert_array_equal(tensor.numpy(), array, strict=True)
    narrow = {"f": "f4", "u": "u4"}.get(np.dtype(dtype).kind, "i4")
    assert_array_equal(np.frombuffer(tensor.buffer.read(), narrow), array.reshape(-1))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 2) * 4])
def test_ranks_0_to_8(backend, shape):
    assert_array_equal(Tensor.zeros(shape, "f4", backend).numpy(), np.zeros(shape, "f4"), strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tensor.zeros((1,) * 9),
        lambda: Tensor.zeros((-1,)),
        lambda: Tensor([1j]),
        lambda: Tensor.zeros((1,), "gpu"),
        lambda: Tensor(X).reshape(6),
        lambda: Tensor([[1], [1, 2]]),
    ],
)
def test_what_is_no_tensor_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_arrays_of_any_order_and_endianness(backend):
    for array in (X.T, X[:, ::-2], X.astype(">f4")):
        assert_array_equal(Tensor(array, backend).numpy(), array)


def test_everything_is_a_copy(backend):
    array = X.copy()
    tensor = Tensor(array, backend)
    clone, others = tensor.readback_and_clone(), [tensor.to("cpu"), tensor.to("gpu")]
    for each in (array, tensor.numpy(), np.asarray(tensor), tensor.readback_async().result()):
        each[...] = 9
    assert_array_equal(tensor.numpy(), X)
    tensor.upload(-X)
    assert [each.backend for each in (clone, *others)] == ["cpu", "cpu", "gpu"]
    for each in (clone, *others):
        assert_array_equal(each.numpy(), X)


def test_upload_and_reshape_work_in_place_within_capacity(backend):
    tensor = Tensor(X, backend)
    buffer = tensor.buffer
    assert tensor.reshape((-1, 2)).numpy().tolist() == [[0, 1], [2, 3], [4, 5]]
    tensor.upload([7, 8])
    assert (tensor.shape, tensor.capacity) == ((2,), 6)
    assert np.frombuffer(buffer.read(8), "f4").tolist() == [7, 8]
    assert tensor.reshape((4,)).numpy().tolist() == [7, 8, 2, 3]
    for wrong in (
        lambda: tensor.reshape((7,)),
        lambda: tensor.upload(np.zeros(7, "f4")),
        lambda: tensor.upload(np.zeros(2)),
    ):
        with pytest.raises(InputError, match=r"capacity is 6|float64"):
            wrong()
    assert tensor.buffer is buffer
    assert tensor.numpy().tolist() == [7, 8, 2, 3]


def test_only_a_cpu_tensor_is_indexed():
    tensor = Tensor(X)
    buffer = tensor.buffer
    tensor[1, 2] = 50
    assert np.frombuffer(buffer.read(), "f4")[5] == 50
    assert (tensor[1, 2], tensor[0].tolist()) == (50, [0, 1, 2])
    with pytest.raises(StateError, match=r"numpy\(\), readback_and_clone\(\)"):
        Tensor(X, "gpu")[0, 0]
    with pytest.raises(StateError, match="upload"):
        Tensor(X, "gpu")[0, 0] = 1


def test_the_users_own_shader_writes_to_the_buffer(gpu):
    tensor = Tensor(X, "gpu")
    shader = gpu.context.compute_shader(
        "#version 430\nlayout(local_size_x = 6) in; layout(std430, binding = 0) buffer B { float x[]; };"
        "void main() { x[gl_LocalInvocationID.x] += 10.0; }"
    )
    tensor.buffer.bind_to_storage_buffer(0)
    shader.run()
    assert_array_equal(Worker(doubler(), "gpu").schedule(tensor).peek_output().numpy(), 2 * X + 20)


def test_dispose(gpu, backend):
    before = live_gl_objects(gpu)
    with Tensor(X, backend) as tensor:
        assert tensor.buffer.size == 24
        tensor.readback_request()
    tensor.dispose()
    assert live_gl_objects(gpu) == before
    with pytest.raises(StateError, match="disposed"):
        tensor.numpy()


def test_a_request_is_polled_and_holds_what_was_there(slow_fences):
    tensor = Tensor(X, "gpu")
    assert not tensor.is_readback_done()
    tensor.readback_request()
    tensor.buffer.write(-X)
    assert not tensor.is_readback_done()
    slow_fences.open = True
    assert tensor.is_readback_done()
    assert_array_equal(tensor.numpy(), X)
    assert_array_equal(tensor.numpy(), -X)


def test_an_upload_outdates_a_request(backend):
    tensor = Tensor(X, backend)
    tensor.readback_request()
    tensor.upload(-X)
    assert_array_equal(tensor.numpy(), -X)


def test_callbacks_fire_once_when_the_data_is_here(slow_fences):
    seen = []
    tensor = Tensor(X, "gpu")
    tensor.readback_async().add_done_callback(lambda future: seen.append(future.result()))
    tensor.dispose()
    poll_readbacks()
    assert seen == []
    slow_fences.open = True
    poll_readbacks()
    poll_readbacks()
    assert_array_equal(seen, [X])


def test_a_callback_for_the_cpu_thread_fires_on_the_callers(monkeypatch):
    seen = []
    with Worker(doubler(), "cpu") as worker:
        with held_thread(monkeypatch):
            future = worker.schedule(X).peek_output().readback_async()
            future.add_done_callback(seen.append)
        worker.flush_schedule(blocking=True)
        assert seen == []
        worker.schedule(X)
        assert seen == [future]


def test_awaiting_in_asyncio_lets_other_tasks_run(slow_fences):
    async def open_later():
        await asyncio.sleep(0)
        slow_fences.open = True

    async def main():
        return await asyncio.gather(Tensor(X, "gpu").readback_async(), open_later())

    assert_array_equal(asyncio.run(main())[0], X)


def test_repeated_readbacks_reuse_their_staging_buffer(gpu, monkeypatch):
    tensor = Tensor(X, "gpu")
    tensor.readback_async().result()
    made = record_device_work(gpu, monkeypatch)
    for _ in range(3):
        assert_array_equal(tensor.numpy(), X)
        assert_array_equal(tensor.readback_async().result(), X)
    assert made == []


def test_arithmetic_runs_at_once_on_the_tensors_backend(backend):
    tensor = Tensor(X, backend)
    result = abs(1 - 2 * tensor) / (tensor + X[0] + 1) @ X.T
    assert result.backend == backend
    np.testing.assert_allclose(result.numpy(), abs(1 - 2 * X) / (X + X[0] + 1) @ X.T, rtol=1e-6)


def test_a_tensor_of_one_element_is_that_number(backend):
    assert not Tensor(np.False_, backend)
    assert (float(Tensor([2.5], backend)), int(-Tensor(7, backend) // 2 % 5)) == (2.5, 1)
    with pytest.raises(InputError, match="not one number"):
        bool(Tensor(X, backend))
