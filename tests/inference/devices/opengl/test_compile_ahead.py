"""Compiling outside the frame."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from framefit import shaders
from framefit.engine import Budget, InputPlaceholder, MLComponent, ModelState, OutputMode, OutputPlaceholder
from framefit.inference import Worker
from framefit.inference.devices.opengl import compile_ahead, gl, helpers, program_files
from framefit.inference.devices.opengl.compile_ahead import CompileAhead
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.executor import LoadedPlan
from framefit.inference.devices.opengl.helpers import HelperPool, ProcessHelper, ThreadHelper
from framefit.inference.devices.opengl.kernel_cache import KernelCache
from framefit.inference.devices.opengl.program_files import ProgramFiles
from framefit.inference.devices.opengl.rehearsal import Rehearsal
from support import (
    ROOT,
    doubler,
    make_model,
    no_display,
    normal,
    picture_of,
    record_device_work,
    run_python,
    texture_of,
)

X = normal(2, 3)


@pytest.fixture
def launch(gpu, monkeypatch):
    """A call that makes the context forget what it has compiled, and turns helpers on."""
    if not gpu.record.has_compute or not gpu.gl.limit(gl.NUM_PROGRAM_BINARY_FORMATS):
        pytest.skip("This driver has no program binaries.")
    made = []

    def start(way="thread"):
        monkeypatch.setenv("FRAMEFIT_COMPILE_AHEAD", way)
        for service in CompileAhead, KernelCache, Converter:
            monkeypatch.setitem(gpu._services, service, service(gpu))
        made.append(gpu.service(CompileAhead))
        return made[-1]

    yield start
    for ahead in made:
        ahead.pool.close()


@pytest.fixture
def held_helpers(monkeypatch):
    """Helpers compile no shader until this is set."""
    gate, rehearse = threading.Event(), ThreadHelper.rehearse
    monkeypatch.setattr(ThreadHelper, "rehearse", lambda *given: gate.wait(60) and rehearse(*given))
    yield gate
    gate.set()


def add(app, model, **settings):
    return app.scene.create_object().add_component(MLComponent(model, backend="gpu", budget=Budget(ms=4), **settings))


def load_in_frames(app, ml):
    deadline = time.monotonic() + 120
    while ml.state in (ModelState.NOT_READY, ModelState.LOADING):
        assert time.monotonic() < deadline
        app.step()
        time.sleep(0.002)
    assert ml.error is None
    return ml


def assert_doubles(ml):
    ml.budget = None
    ml.get_input().data[...] = X
    ml.run_immediate(True)
    np.testing.assert_array_equal(ml.get_output().data, 2 * X)


def compiles(made):
    return [each for each in made if each in ("compute_shader", "program")]


@pytest.mark.parametrize("way", ["1", "thread"])
def test_no_frame_compiles_a_kernel_or_a_conversion(app, gpu, launch, way, monkeypatch, caplog, tmp_path):
    for name in "random", "shutil", "subprocess":
        (tmp_path / f"{name}.py").write_text("raise ValueError('This is a script of the game.')")
    monkeypatch.syspath_prepend(tmp_path)
    launch(way)
    picture, made = np.abs(normal(5, 7, 4)) / 4, record_device_work(gpu, monkeypatch)
    given, wanted = (
        InputPlaceholder(channel_order="BGRA"),
        OutputPlaceholder(mode=OutputMode.TEXTURE, texture_dtype="f4"),
    )
    given.texture = texture_of(gpu, picture)
    ml = load_in_frames(app, add(app, doubler((1, 3, 5, 7)), placeholders=[given, wanted]))
    ml.budget = None
    ml.run_immediate(True)
    np.testing.assert_allclose(picture_of(wanted.texture)[..., :3], 2 * picture[..., 2::-1], atol=1e-5)
    assert (compiles(made), caplog.messages) == ([], [])


def test_frames_go_on_while_a_helper_compiles_and_a_caller_that_blocks_does_not_wait_for_it(app, launch, held_helpers):
    launch()
    ml = add(app, doubler())
    app.run(frames=30)
    assert ml.state is ModelState.LOADING
    ml.wait_on_loading()
    assert_doubles(ml)
    held_helpers.set()


def test_a_caller_that_blocks_starts_no_helper(app, launch, monkeypatch):
    launch()
    monkeypatch.setattr(HelperPool, "submit", lambda *given: pytest.fail("A helper was asked."))
    with Worker(doubler(), "gpu") as worker:
        worker.prepare_for_input()
    ml = add(app, doubler())
    ml.wait_on_loading()
    assert_doubles(ml)


@pytest.mark.parametrize("frames_between_tasks", [0, 10])
def test_two_components_that_load_one_model_share_each_compile(app, launch, monkeypatch, frames_between_tasks):
    def next_task(pool, real=HelperPool._next_task):
        due = app.time.frame + frames_between_tasks
        while app.time.frame < due and not pool._is_closed:
            time.sleep(0.001)
        return real(pool)

    launch()
    monkeypatch.setattr(HelperPool, "_next_task", next_task)
    seen, rehearse = [], ThreadHelper.rehearse
    monkeypatch.setattr(ThreadHelper, "rehearse", lambda self, each: (seen.append(each), rehearse(self, each))[1])
    for ml in [add(app, doubler()), add(app, doubler())]:
        assert_doubles(load_in_frames(app, ml))
    assert len(set(seen)) == len(seen) > 1


def test_a_queue_that_finishes_compiling_at_first_use_is_given_one_kernel_a_frame(app, gpu, launch, monkeypatch):
    launch()
    frames, warm_up, load_kernels = [], LoadedPlan._warm_up, LoadedPlan._load_kernels

    def noting(*given):
        is_new = warm_up(*given)
        frames.extend([app.time.frame] * is_new)
        return is_new

    def all_at_once(plan, asked, buffers):  # As on a second launch, when helpers are ahead of the frame.
        while not all(each.done() for each in asked.values()):
            time.sleep(0.002)
        monkeypatch.setattr(gpu, "blocks", False)
        return load_kernels(plan, asked, buffers)

    monkeypatch.setattr(LoadedPlan, "_load_kernels", all_at_once)
    monkeypatch.setattr(LoadedPlan, "_warm_up", noting)
    load_in_frames(app, add(app, make_model("y = Sin(x); y1 = Cos(x); y2 = Exp(x)", {"x": (2, 3)})))
    assert len(set(frames)) == len(frames) == 3


def test_a_kernel_is_not_used_while_the_drivers_own_threads_compile_it(app, gpu, launch, monkeypatch):
    launch("0")
    used = []
    with monkeypatch.context() as patch:
        patch.setattr(gpu.gl, "has_compiled", lambda program: False)
        patch.setattr(LoadedPlan, "_warm_up", lambda *given: used.append(given))
        ml = add(app, doubler())
        app.run(frames=10)
    assert (ml.state, used) == (ModelState.LOADING, [])
    assert_doubles(load_in_frames(app, ml))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("dies", "ended with status 3"),
        ("other renderer", "no second context opens"),
        ("no binaries", "no program binaries"),
        ("refused", "refused a program"),
    ],
)
def test_where_no_way_works_the_frame_compiles_and_the_log_says_why(
    app, gpu, launch, fault, reason, monkeypatch, tmp_path, caplog
):
    if fault == "dies":
        (program := tmp_path / "dies.py").write_text("raise SystemExit(3)")
        monkeypatch.setattr(helpers, "_PROGRAM", program)
    elif fault == "other renderer":
        monkeypatch.setattr(compile_ahead, "ThreadHelper", lambda renderer, runs: ThreadHelper("Another GPU", runs))
    elif fault == "no binaries":
        monkeypatch.setattr(gpu.gl, "limit", lambda name: 0)
    else:
        monkeypatch.setattr(ThreadHelper, "rehearse", lambda *given: (1, b"not a program"))
    launch("1" if fault == "dies" else "thread")
    assert_doubles(load_in_frames(app, add(app, doubler())))
    assert [reason in message for message in caplog.messages] == [True]


def test_a_helper_passes_over_an_x11_context_without_a_crash(display):
    script = "from framefit.inference.devices.opengl.rehearsal import Stage; Stage('Another GPU', False)"
    assert "no second context opens on Another GPU" in run_python("-c", script, env=display, status=1).stderr


def test_a_kernel_that_does_not_compile_fails_with_the_drivers_message(app, launch, monkeypatch):
    launch()
    render = shaders.render
    monkeypatch.setattr(shaders, "render", lambda name, **v: render(name, **v) + "oops" * ("elementwise" in name))
    ml = add(app, doubler())
    with pytest.raises(AssertionError, match="could not compile a kernel"):
        load_in_frames(app, ml)


def test_a_frozen_or_embedding_program_is_not_started_again(monkeypatch):
    assert ProcessHelper.can_start()
    for name, value in ("frozen", True), ("executable", "/opt/game/game"), ("executable", None):
        with monkeypatch.context() as patch:
            patch.setattr(sys, name, value, raising=False)
            assert not ProcessHelper.can_start()


def test_a_task_that_nobody_waits_for_is_dropped_and_an_idle_helper_ends(monkeypatch):
    monkeypatch.setattr(helpers, "_IDLE_SECONDS", 0)
    closed, gate, done = threading.Event(), threading.Event(), []
    monkeypatch.setattr(ThreadHelper, "close", lambda self: closed.set())
    pool = HelperPool(lambda: ThreadHelper("", False), 1)
    first = pool.submit(lambda helper: gate.wait(60))
    pool.submit(lambda helper: done.append("dropped"))
    last = pool.submit(lambda helper: done.append("kept"))
    gate.set()
    assert (first.result(60), last.result(60), closed.wait(60), done) == (True, None, True, ["kept"])
    assert pool.submit(lambda helper: 7).result(60) == 7
    pool.close()


def test_templates_that_a_helper_compiled_are_not_compiled_again(monkeypatch):
    assert {"include/functions", "include/kernel", "include/winograd"} < {*shaders.parts_of("compute/winograd_input")}
    helper, expected = ProcessHelper("", False), shaders.render("render/cover.vert")
    monkeypatch.setattr(shaders._BYTECODE, "by_name", {})
    shaders.adopt("render/cover.vert", helper.bytecode_of("render/cover.vert"))
    helper.close()
    monkeypatch.setattr(shaders._TEMPLATES, "cache", {})
    monkeypatch.setattr(shaders._TEMPLATES, "compile", lambda *given: pytest.fail("It was compiled."))
    assert shaders.render("render/cover.vert") == expected


@pytest.mark.parametrize("cache", ["whole", "cut short", "refused", "not a folder"])
def test_binaries_that_are_machine_code_are_kept(app, gpu, launch, cache, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(compile_ahead, "finishes_at_first_use", lambda driver: False)
    monkeypatch.setenv("FRAMEFIT_CACHE", str(tmp_path / "cache"))
    if cache == "not a folder":
        (tmp_path / "cache").touch()
    launch()
    load_in_frames(app, add(app, doubler()))
    files = list(tmp_path.glob("cache/programs/*"))
    assert bool(files) is (cache != "not a folder")
    for path in files if cache == "cut short" else ():
        path.write_bytes(path.read_bytes()[:-9])
    if cache == "refused":
        monkeypatch.setattr(gpu.gl, "load_program", lambda *binary: None)
    launch()
    seen, rehearse, made = [], ThreadHelper.rehearse, record_device_work(gpu, monkeypatch)
    monkeypatch.setattr(ThreadHelper, "rehearse", lambda self, each: (seen.append(each), rehearse(self, each))[1])
    assert_doubles(load_in_frames(app, add(app, doubler())))
    assert bool(seen) is (cache in ("cut short", "not a folder"))
    assert bool(compiles(made)) is bool(caplog.messages) is (cache == "refused")
    assert any(path.exists() for path in files) is (cache in ("whole", "cut short"))


def test_the_programs_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(program_files, "_MOST_BYTES", 300)
    files, rehearsals = ProgramFiles(tmp_path, "device"), [Rehearsal(f"source {n}") for n in range(4)]
    for index, rehearsal in enumerate(rehearsals[:3]):
        files.write(rehearsal, (index, bytes(100)))
        os.utime(files._path(rehearsal), (index, index))
    assert files.read(rehearsals[0]) == (0, bytes(100))
    ProgramFiles(tmp_path, "device").write(rehearsals[3], (3, bytes(100)))
    assert [files.read(each) is not None for each in rehearsals] == [True, False, True, True]
    assert ProgramFiles(tmp_path, "another device").read(rehearsals[0]) is None


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_helper_leaves_ctrl_c_and_ctrl_z_to_its_parent():
    helper = ProcessHelper("", False)
    helper.bytecode_of("render/cover.vert")
    ignored = int(Path(f"/proc/{helper._process.pid}/status").read_text().split("SigIgn:")[1].split()[0], 16)
    helper.close()
    assert all(ignored >> (each - 1) & 1 for each in (signal.SIGINT, signal.SIGTSTP))


# It has no main guard. Each task is waited for, so that what is written to Mesa's cache meanwhile is a helper's.
FIRST_LAUNCH = """
import os, pathlib, signal, sys, time
from framefit.engine import *
from framefit.inference import Tensor
from framefit.inference.devices.opengl import helpers, rehearsal
from support import make_model, normal

def cached():
    rehearsal._wait_for_cache_writes()
    return {path for path in pathlib.Path(os.environ["MESA_SHADER_CACHE_DIR"]).rglob("*") if len(path.name) == 38}

def submit(pool, task, real=helpers.HelperPool.submit):
    before, future = cached(), real(pool, task)
    future.result()
    known.update(cached() - before)
    return future

print("started")
helpers.HelperPool.submit = submit
app = App("headless", (16, 16))
given = InputPlaceholder(follow="camera" in sys.argv)
given.texture = app.context.texture((8, 8), 4)
if "camera" in sys.argv:
    add = app.scene.create_object(position=(0, 0, -3)).add_component
    add(MeshRenderer(mesh=Mesh.quad(), texture=given.texture, alpha_mode="mask"))
    add(ScreenText(text="Go"))
    add(InstanceRenderer(mesh=Mesh.cube(), tensor=Tensor.zeros((2, 3), backend="gpu")))
    given.texture = app.scene.create_object().add_component(Camera(target=RenderTarget((8, 8)))).texture
app.run(frames=2)
known = cached()
model = make_model("h = Conv(x, w); y = Softmax<axis=1>(h)", {"x": (1, 3, 8, 8)}, {"w": normal(3, 3, 1, 1)})
placeholders = [given, OutputPlaceholder(mode=OutputMode.TEXTURE, follow=True)]
ml = app.scene.create_object().add_component(MLComponent(model, placeholders=placeholders, auto_run=True))
while ml.output_frame is None and ml.error is None:
    app.step()
app.run(frames=2)
print(ml.error, len(cached() - known), len(known) > 10)
children = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/children")]
print(*"".join(children).split(), flush=True)
if not (fork := os.fork()):  # It holds the helpers' pipes open.
    os.close(1), os.close(2), time.sleep(120), os._exit(0)
print(fork, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("source", ["texture", "camera"])
def test_at_a_first_launch_the_driver_compiles_nothing_here_and_no_helper_outlives_a_kill(
    source, gpu, launch, tmp_path, request
):
    if "llvmpipe" not in gpu.record.renderer or "virgl" in gpu.record.renderer:
        pytest.skip("It reads the cache of Mesa's software renderer.")
    if source == "camera" and "zink" in gpu.record.renderer:
        pytest.skip("Zink compiles a shader of its own to download places.")
    (script := tmp_path / "game.py").write_text(FIRST_LAUNCH)
    path = os.pathsep.join([str(ROOT / "tests"), str(ROOT / "benchmarks"), *sys.path])
    settings = {"MESA_SHADER_CACHE_DIR": str(tmp_path / "mesa"), "FRAMEFIT_COMPILE_AHEAD": "1", "PYTHONPATH": path}
    settings |= {"MESA_DISK_CACHE_MULTI_FILE": "1"}
    started, outcome, children, fork = run_python(
        script, source, env=no_display() | settings, status=-signal.SIGKILL
    ).stdout.splitlines()
    request.addfinalizer(lambda: os.kill(int(fork), signal.SIGKILL))
    assert (started, outcome) == ("started", "None 0 True")
    assert children

    def is_alive(child):
        try:
            return Path(f"/proc/{child}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 30
    while any(map(is_alive, children.split())):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert is_alive(fork)
