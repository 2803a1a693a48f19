import hashlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import moderngl
import pytest
from hypothesis import HealthCheck, settings

os.environ["FRAMEFIT_DEBUG"] = "1"
os.environ["FRAMEFIT_CACHE"] = os.devnull  # So that no tuning of this machine picks the kernels.
os.environ["FRAMEFIT_COMPILE_AHEAD"] = "0"  # Helpers take real time, and have their own tests.
os.environ["SDL_AUDIODRIVER"] = "dummy"  # Tests are silent, and the same with a sound device as without.

from framefit.engine import App
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.devices.cpu import providers
from framefit.inference.devices.opengl import self_test
from framefit.inference.devices.opengl.finding import headless_gpu
from framefit.inference.tensors import readback
from support import FakeClock

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run all of the onnx package's cases, not a sample")
    parser.addoption("--write-docs", action="store_true", help="bring the generated table of operators up to date")
    parser.addoption("--native", action="store_true", help="run the CPU backend on ONNX Runtime in every test")
    parser.addoption("--driver", help="stop unless the renderer and its version match this regular expression")


@pytest.fixture(scope="session", autouse=True)
def the_driver_that_was_meant(request):
    """Mesa quietly takes another driver when the one that is asked for is missing."""
    if pattern := request.config.getoption("--driver"):
        device = headless_gpu().record
        assert re.search(pattern, f"{device.renderer} {device.driver}")


@pytest.fixture(scope="session", autouse=True)
def default_runtime(request):
    """ONNX Runtime is the oracle, so the CPU backend must be NumPy for a comparison to mean anything."""
    real = providers.default_runtime
    with pytest.MonkeyPatch.context() as patch:
        if not request.config.getoption("--native"):
            patch.setattr(providers, "default_runtime", lambda: "this is a test")
        yield real


@pytest.fixture
def native(default_runtime, monkeypatch):
    """The CPU backend as users get it."""
    monkeypatch.setattr(providers, "default_runtime", default_runtime)


@pytest.fixture(params=["software", "hardware"])
def least_gl(request, gpu, monkeypatch):
    """A device with the least that GL 4.3 promises, and no extensions."""
    monkeypatch.setattr(
        gpu, "record", DeviceRecord(KernelFamily(request.param), loop_iterations=gpu.record.loop_iterations)
    )
    monkeypatch.setattr(gpu.gl, "binds_many", False)


@pytest.fixture(autouse=True)
def gains_from_halves(monkeypatch):
    """Users' software renderers hold floats when asked for float16. Tests of halves need them to hold halves."""
    real = DeviceRecord.gains_from_halves
    monkeypatch.setattr(DeviceRecord, "gains_from_halves", True)
    return real


@pytest.fixture(autouse=True)
def no_self_test(monkeypatch):
    """A test must see a kernel's wrong answer, and not another family's right one. The self-test has its own tests."""

    def passing(gpu, device, halves):
        yield from ()
        return []

    monkeypatch.setattr(self_test, "wrong_answers", passing)


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    """Loading a script puts its folder on the path, where it could shadow a module in a later test."""
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture(autouse=True)
def own_readbacks(monkeypatch):
    """A callback that a test leaves waiting would fire in the next test's frames."""
    monkeypatch.setattr(readback._watched, "readbacks", {})


@pytest.fixture
def gpu():
    return headless_gpu()


@pytest.fixture(params=["gpu", "cpu"])
def backend(request):
    return request.param


@pytest.fixture(params=["software", "hardware"])
def family(request, gpu, monkeypatch):
    """Forces one family of kernels on whatever renderer is here."""
    monkeypatch.setattr(gpu, "record", replace(gpu.record, family=KernelFamily(request.param)))
    return request.param


@pytest.fixture(params=["software", "hardware", "cpu"])
def target(request, gpu, monkeypatch):
    """The backend's name, for each family of kernels and for the CPU."""
    if request.param == "cpu":
        return "cpu"
    monkeypatch.setattr(gpu, "record", replace(gpu.record, family=KernelFamily(request.param)))
    return "gpu"


@pytest.fixture
def prompt_fences(gpu, monkeypatch):
    """Asking about a fence waits for it, for tests that count frames or polls.

    A driver's own thread signals a fence, so one may still be pending when even glFinish has returned.
    """
    gl, passed, flush_bit, nanoseconds = gpu.gl, gpu.gl.fence_passed, 1, 60 * 10**9

    def wait(fence):
        gl._wait_fence(fence, flush_bit, nanoseconds)
        return passed(fence)

    for asker in gl, gpu.timers:
        monkeypatch.setattr(asker, "fence_passed", wait)


@pytest.fixture
def slow_fences(gpu, prompt_fences, monkeypatch):
    """Fences pass only while `slow_fences.open` is set, as on a GPU that is behind."""

    class Gate:
        open = False

    passed = gpu.gl.fence_passed
    monkeypatch.setattr(gpu.gl, "fence_passed", lambda fence: Gate.open and passed(fence))
    return Gate


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def app(clock, gpu, prompt_fences, monkeypatch):
    # The fake clock is the only time there is, so work is metered by it on any device.
    monkeypatch.setattr(gpu, "blocks", True)
    with App("headless", (64, 48), clock=clock) as made:
        yield made


def need(program):
    """CI installs everything, and must skip nothing."""
    if shutil.which(program) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session")
def display():
    """The environment of a program that opens its windows on a virtual screen."""
    need("Xvfb")
    need("xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        environment = {name: value for name, value in os.environ.items() if name != "WAYLAND_DISPLAY"}
        yield environment | {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


@pytest.fixture(scope="session")
def glslang():
    need("glslangValidator")


@pytest.fixture(scope="session", autouse=True)
def every_shader_is_standard_glsl(tmp_path_factory):
    """Mesa accepts more than other drivers do. So all that it compiled goes to the reference compiler at the end."""
    folder = tmp_path_factory.mktemp("shaders")

    def recording(real, stages):
        def compile_and_record(context, *arguments, **keywords):
            made = real(context, *arguments, **keywords)
            for index, (name, suffix) in enumerate(stages.items()):
                if source := keywords.get(name, arguments[index] if index < len(arguments) else None):
                    (folder / f"{hashlib.sha1(source.encode()).hexdigest()}.{suffix}").write_text(source, "utf-8")
            return made

        return compile_and_record

    with pytest.MonkeyPatch.context() as patch:
        drawing = {"vertex_shader": "vert", "fragment_shader": "frag"}
        for name, stages in ("compute_shader", {"source": "comp"}), ("program", drawing):
            patch.setattr(moderngl.Context, name, recording(getattr(moderngl.Context, name), stages))
        yield
    if (names := [path.name for path in folder.iterdir()]) and (
        shutil.which("glslangValidator") or os.environ.get("CI")
    ):
        done = subprocess.run(["glslangValidator", *names], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, f"In {folder}:\n" + re.sub(r"(?m)^\w+\.\w+\n(?!ERROR)", "", done.stdout)
