"""What every device must do. A new one joins with the code in this file, and no other change."""

from concurrent.futures import Future

import numpy as np
import pytest

from framefit.engine import InputPlaceholder, OutputPlaceholder
from framefit.inference import CommandBuffer, StateError, Tensor, Worker, functional, load_model
from framefit.inference.base.steps import complete
from framefit.inference.devices.choosing import DEVICES, choose_device
from framefit.inference.devices.commands import LayerStart, transfer_cost
from framefit.inference.devices.cpu.memory import HostReading, finished
from framefit.inference.devices.device import Device, LayerReport, Memory, Program, Started
from framefit.inference.runtime.job import Job
from framefit.inference.runtime.queue_meter import make_meter
from support import assert_same, built, chain, detections, detector, make_model, normal, oracle, picture_of, texture_of


class ListMemory(Memory):
    def __init__(self, device, capacity):
        super().__init__(device, capacity)
        self.items = [0] * capacity

    def write(self, array):
        self.items[: array.size] = array.reshape(-1).tolist()

    def read(self, shape, dtype):
        return HostReading(finished(np.array(self.items[: np.prod(shape, dtype=int)], dtype).reshape(shape)))


class ListProgram(Program):
    def __init__(self, device, traced):
        super().__init__(traced.inputs, traced.outputs, len(traced.layers))
        self.device, self.layers = device, traced.layers

    def start(self, inputs):
        arrays = {v: memory.read(v.shape, v.dtype).result() for v, memory in zip(self.inputs, inputs, strict=True)}
        outputs = [self.device.allocate(value.size, value.dtype) for value in self.outputs]

        def commands():
            for layer in self.layers:
                yield LayerStart(layer.label)
                for value in layer.values:
                    arrays[value] = value.compute(*(arrays.get(each, each.array) for each in value.inputs))
            for value, memory in zip(self.outputs, outputs, strict=True):
                memory.write(arrays[value])

        return Started(commands(), outputs, list(self.outputs))

    def report(self, seconds):
        return [LayerReport(layer, "lists", None) for layer in self.layers]


class Lists(Device):
    backend = title = "lists"

    def allocate(self, capacity, dtype):
        return ListMemory(self, capacity)

    def plan(self, name, traced, halves, thread):
        yield 0
        return ListProgram(self, traced)


LISTS = Lists()
NAMES = [*DEVICES, "lists"]


@pytest.fixture(params=NAMES)
def name(request, monkeypatch):
    monkeypatch.setitem(DEVICES, "lists", lambda context: LISTS)
    return request.param


@pytest.mark.parametrize("dtype", ["f4", "f2", "i8", "u1", "?"])
@pytest.mark.parametrize("other", NAMES)
def test_memory_goes_from_any_device_to_any_other(name, other, dtype):
    array = (np.arange(12).reshape(3, 4) % 5).astype(dtype).T
    source, destination = (complete(choose_device(each)).allocate(20, array.dtype) for each in (name, other))
    source.write(array)
    destination.copy_from(source, array.shape, array.dtype)
    source.free()
    assert_same([destination.peek(array.shape, array.dtype)], [array])


def test_a_reading_keeps_what_was_there_and_is_the_callers_own(name):
    x = normal(2, 3)
    memory = complete(choose_device(name)).allocate(6, x.dtype)
    memory.write(x)
    first, second = (memory.read(x.shape, x.dtype) for _ in range(2))
    memory.write(-x)
    memory.free()
    first.result()[...] = 0
    assert_same([second.result(into=np.empty_like(x))], [x])


def test_receiving_never_waits_for_the_thread(name):
    x, result, device = normal(40_000), Future(), complete(choose_device(name))
    memory = device.allocate(x.size, x.dtype)
    job = Job(memory.receive(result, transfer_cost()), 0, make_meter(device))
    job.drive()
    result.set_result(x)
    assert job.drive()
    assert_same([memory.peek(x.shape, x.dtype)], [x])


def test_a_worker_steps_lends_its_output_and_sums_itself_up(name):
    x = normal(1, 4, 8, 8)
    with Worker(chain(3), name) as worker:
        assert len(list(worker.start_manual_schedule(x))) >= 3
        lent, kept = worker.peek_output(), worker.copy_output()
        worker.schedule(lent)
        with pytest.raises(StateError, match="borrowed"):
            lent.numpy()
        assert_same([kept.numpy(), worker.peek_output().numpy()], [x + 3, x + 6])
        assert (worker.backend, kept.backend, "convolution" in worker.summary()) == (name, name, True)


def test_outputs_whose_length_depends_on_data(name):
    with Worker(load_model(detector()), name) as worker:
        for strong in 0, 7:
            worker.schedule(detections(strong))
            assert_same([worker.peek_output().numpy()], oracle(detector(), detections(strong)))


def test_tensors_and_command_buffers(name):
    x = Tensor(normal(1, 4, 8, 8), name)
    with Worker(chain(1), name) as worker, CommandBuffer() as commands:
        commands.copy_tensor(commands.schedule_worker(worker, x).peek_output(), x)
        for _ in range(3):
            commands.execute()
    assert_same([functional.neg(x).numpy()], [-normal(1, 4, 8, 8) - 3])


def test_a_component_takes_a_texture_and_gives_one(name, app, gpu):
    picture = np.abs(normal(8, 8, 4)) % 1
    given, wanted = InputPlaceholder(), OutputPlaceholder(mode="texture", texture_dtype="f4")
    given.texture = texture_of(gpu, picture)
    built(app, chain(2), placeholders=[given, wanted], backend=name).run_immediate(True)
    assert_same([picture_of(wanted.texture)], [picture + 2])


def test_weights_are_held_once_for_every_plan_and_worker(gpu):
    model = make_model("y = MatMul(x, w)", {"x": ("n", 256)}, {"w": normal(256, 256)})

    def weights(worker, rows):
        worker.prepare_for_input((rows, 256))
        places = worker._runner.program._stages[0]._places.items()
        return {memory for storage, (memory, _) in places if storage.pieces is not None}

    with Worker(model, "gpu") as first, Worker(model, "gpu") as second:
        (held,) = weights(first, 3)
        assert weights(second, 3) == {held} == weights(first, 4)
        first.dispose()
        x = normal(3, 256)
        assert_same([second.schedule(x).peek_output().numpy()], [x @ normal(256, 256)])


def test_a_recorded_run_that_draws_random_numbers_copies_nothing(gpu, monkeypatch):
    x = Tensor(np.full((4, 4), 5, "f4"), "gpu")
    model = make_model("r = RandomUniformLike(x); y = Add(x, r)", {"x": (4, 4)})
    with Worker(model, "gpu") as worker, CommandBuffer() as commands:
        output = commands.schedule_worker(worker, x).peek_output()
        with monkeypatch.context() as patch:
            patch.setattr(gpu.context, "copy_buffer", lambda *given: pytest.fail("It copied."))
            commands.execute()
        assert ((output.numpy() >= 5) & (output.numpy() <= 6)).all()
