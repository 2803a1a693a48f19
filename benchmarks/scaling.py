"""Memory beside the least that a model needs, and how time and memory grow with ten times the pixels."""

import onnx

import networks
from framefit.assets import MODELS
from framefit.inference import Tensor, Worker, load_model
from framefit.inference.base.steps import complete
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.plan import Plan
from framefit.inference.compiler.tracing import trace
from framefit.inference.graph.value import Value
from framefit.inference.measuring.timing import alternate
from measuring import on_software, picture


def most_alive(layers: list[Layer], outputs: list[Value]) -> int:
    """In bytes: the tensors between fused layers, with no temporaries, padding or gaps. Views take nothing."""
    homes: dict[Value, Value] = {}
    lives: dict[Value, range] = {}
    for index, layer in enumerate(layers):
        for home in (homes[each] for each in layer.operands if each in homes):
            lives[home] = range(lives[home].start, index + 1)
        if not layer.is_view:
            homes[layer.output], lives[layer.output] = layer.output, range(index, index + 1)
        elif layer.operands[0] in homes:
            homes[layer.output] = homes[layer.operands[0]]
    inner = lives.keys() - {homes.get(each) for each in outputs}
    return 4 * max(sum(each.size for each in inner if index in lives[each]) for index in range(len(layers)))


def plan_of(worker: Worker, shape: tuple[int, ...]) -> Plan:
    return complete(worker._runner.programs.planned([shape], worker._no_contents)).plans[0]


def main() -> None:
    on_software()
    style, square = onnx.load(MODELS / "brushwork.onnx"), (1, 3, 256, 256)
    for proto in style, networks.johnson(), networks.mobilenet_v2(), networks.resnet_18(), networks.minilm():
        model = load_model(proto)
        shape = model.inputs[0].fixed_shape or square
        traced = complete(trace(model, [shape], {}))
        with Worker(model, "gpu") as worker:
            used, least = plan_of(worker, shape).arena_bytes, most_alive(traced.layers, traced.outputs)
        print(f"{proto.graph.name}: {used / 2**20:.2f} MiB of activations, {used / least:.2f}× the most alive at once")
    for proto in style, networks.johnson():
        with Worker(load_model(proto), "gpu") as worker:
            small, large = Tensor(picture(256, 256), "gpu"), Tensor(picture(1024, 640), "gpu")
            runs = {each: lambda each=each: worker.schedule(each).flush_schedule(True) for each in (small, large)}
            alternate(runs, 1)
            times, sizes = alternate(runs, 5), [plan_of(worker, each.shape).arena_bytes for each in runs]
        growth = f"{times[large] / times[small]:.1f}× the time and {sizes[1] / sizes[0]:.1f}× the memory"
        print(f"{proto.graph.name}, from 256×256 to 1024×640: {growth}")


if __name__ == "__main__":
    main()
