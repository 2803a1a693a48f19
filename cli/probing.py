"""Try a model in one kind of window, or start the sound, and print what was found as JSON.

`framefit doctor` runs this as a process of its own, because a broken driver can kill whatever loads it.
"""

import json
import sys
from typing import Any

import numpy as np

from framefit.assets import MODELS
from framefit.cli.checkup import measurements, self_test
from framefit.engine import App
from framefit.engine.core.sdl import INIT_AUDIO, load_sdl, start_subsystem
from framefit.inference import DeviceError, Worker, load_model
from framefit.inference.devices.opengl.finding import find_gpu


def probe(window: str, full: bool) -> dict[str, Any]:
    with App(window, (160, 90), title="framefit doctor") as app:
        app.step()
        gpu, model = find_gpu(app.context), load_model(MODELS / "brushwork.onnx")
        device = gpu.record
        found: dict[str, Any] = {
            "renderer": device.renderer,
            "driver": device.driver,
            "kind": "software" if device.is_software else "hardware",
            "version": device.version,
            "has_compute": device.has_compute,
            "limits": f"textures of {app.context.info['GL_MAX_TEXTURE_SIZE']} pixels a side",
        }
        if device.has_compute:
            found["more"] = list(self_test(gpu)) if full else []
            picture = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
            try:
                with Worker(model, "gpu") as on_gpu, Worker(model, "cpu", providers=()) as on_cpu:
                    first, second = (worker.schedule(picture).peek_output().numpy() for worker in (on_gpu, on_cpu))
            except DeviceError as error:
                found["refusal"] = str(error)
            else:
                found["error"] = float(np.abs(first - second).max())
                found["more"] += measurements(gpu) if full else []
            found["limits"] = (
                f"tensors of {device.storage_block_bytes / 2**20:.0f} MiB, {device.storage_bindings} storage bindings, "
                f"{device.shared_memory_bytes >> 10} KiB of shared memory, {found['limits']}"
            )
        return found


def probe_sound() -> dict[str, Any]:
    """Devices are counted, since their names often hold their owner's."""
    if problem := start_subsystem(INIT_AUDIO):
        return {"failure": f"{problem}."}
    sdl = load_sdl()
    outputs, microphones = (max(0, sdl.SDL_GetNumAudioDevices(is_capture)) for is_capture in (0, 1))
    return {"driver": sdl.SDL_GetCurrentAudioDriver().decode(), "outputs": outputs, "microphones": microphones}


if __name__ == "__main__":
    try:
        print(json.dumps(probe_sound() if sys.argv[1] == "sound" else probe(sys.argv[1], "--full" in sys.argv)))
    except Exception as error:
        print(json.dumps({"failure": str(error) or repr(error)}))
