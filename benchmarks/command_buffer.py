"""Texture to tensor, the shipped style network, and tensor to texture: replayed, and as separate calls."""

from framefit.assets import MODELS
from framefit.inference import CommandBuffer, Tensor, Worker, load_model, tensor_to_texture, texture_to_tensor
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.measuring.timing import alternate
from measuring import on_software


def compare(side: int) -> None:
    context = find_gpu().context
    source, result = context.texture((side, side), 4), context.texture((side, side), 4)
    tensor = Tensor.zeros((1, 3, side, side), backend="gpu")
    with Worker(load_model(MODELS / "brushwork.onnx"), "gpu") as worker, CommandBuffer() as commands:
        commands.texture_to_tensor(source, tensor)
        commands.tensor_to_texture(commands.schedule_worker(worker, tensor).peek_output(), result)

        def separately() -> None:
            texture_to_tensor(source, tensor)
            tensor_to_texture(worker.schedule(tensor).peek_output(), result)
            context.finish()

        seconds = alternate({"replay": lambda: (commands.execute(), context.finish()), "calls": separately}, rounds=300)
    replay, calls = (each * 1e3 for each in seconds.values())
    print(f"{side}×{side}: replay {replay:.3f} ms, separate calls {calls:.3f} ms, ratio {replay / calls:.2f}")


if __name__ == "__main__":
    on_software()
    compare(8)
    compare(128)
