"""Having shaders compiled outside the frame, so that a frame only loads them.

A helper compiles each shader in a context of its own, and hands over the program's binary. That is machine code
except on Mesa, which finishes compiling at the first use. There the helper also runs the shader once, which leaves
the machine code in Mesa's disk cache.
"""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from framefit import shaders
from framefit.inference.base.cores import usable_cores
from framefit.inference.base.steps import Steps, idle_until, is_paced
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.helpers import Helper, HelperPool, ProcessHelper, ThreadHelper
from framefit.inference.devices.opengl.program_files import ProgramFiles
from framefit.inference.devices.opengl.rehearsal import Binary, Rehearsal
from framefit.inference.devices.opengl.user_cache import cache_folder, device_key

_MOST_PROCESSES = 3  # Each holds a copy of the driver, of about 100 MB.
_LONGEST_LOAD = 0.1  # Seconds of this thread's time. Loading what is compiled takes a few thousandths.
_REST = 0.002  # Seconds. Describing holds the GIL, so a thread must not go from one description straight to the next.
_log = logging.getLogger("framefit")


def finishes_at_first_use(driver: str) -> bool:
    return "Mesa" in driver


class Asked:
    """A binary on its way. If this is dropped before a helper has taken it up, the work is dropped too."""

    def __init__(self, taken_up: Future[Future[Binary | None] | None]) -> None:
        self._taken_up = taken_up

    def done(self) -> bool:
        return self._taken_up.done() and ((answer := self._taken_up.result()) is None or answer.done())

    def binary(self) -> Binary | None:
        """It never waits."""
        answer = self._taken_up.result() if self.done() else None
        return None if answer is None else answer.result()


class CompileAhead:
    """One for each context. Whatever it fails to give is compiled by its user, in the frame."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, device = gpu, gpu.record
        self._way = os.environ.get("FRAMEFIT_COMPILE_AHEAD", "1")
        runs, folder = finishes_at_first_use(device.driver), cache_folder()
        if self._way != "thread" and ProcessHelper.can_start():
            most = min(usable_cores(), _MOST_PROCESSES)
            self.pool = HelperPool(partial(ProcessHelper, device.renderer, runs), most)
        else:
            self.pool = HelperPool(partial(ThreadHelper, device.renderer, runs), 1)
        # Mesa keeps programs itself, and only running one tells whether its machine code is still there.
        key = device_key(device.renderer, device.driver)
        self._files = None if runs or folder is None else ProgramFiles(folder / "programs", key)
        self._runs = runs
        self._has_binaries = device.has_compute and gpu.gl.limit(gl.NUM_PROGRAM_BINARY_FORMATS) > 0
        self._lock = threading.Lock()
        self._answers: weakref.WeakValueDictionary[object, Future[Binary | None]] = weakref.WeakValueDictionary()
        self._asked: weakref.WeakValueDictionary[Rehearsal, Asked] = weakref.WeakValueDictionary()
        self._templates: dict[str, Future[None]] = {}
        self._said: set[str] = set()
        self.opening: Rehearsal | None = None
        self._opened: Asked | None = None  # Held, so that it never queues again behind kernels.

    @property
    def is_on(self) -> bool:
        """A caller that blocks is served soonest by compiling for itself, so this is false for one."""
        if self._way == "0" or not is_paced():
            return False
        if not self._gpu.record.has_compute:
            self._say("a helper needs OpenGL 4.3", logging.INFO)  # Only the few texture conversions are at stake.
        elif not self._has_binaries:
            self._say("the driver has no program binaries" + ", since Mesa's shader cache is off" * self._runs)
        elif self.pool.fault is not None:
            self._say(self.pool.fault)
        return self._has_binaries and self.pool.fault is None

    def open_with(self, rehearsal: Rehearsal) -> None:
        """Every helper runs this before any other, to bring its context to the state of this one."""
        self.opening, self._opened = rehearsal, self.ask_for(rehearsal)

    def ask(self, describe: Callable[[], Rehearsal | None]) -> Asked:
        """`describe` is called on a helper's thread, and gives None if there is nothing to do after all."""
        return Asked(self.pool.submit(partial(self._rehearse_once, describe)))

    def ask_for(self, rehearsal: Rehearsal) -> Asked:
        """Those who ask for the same share one task. A second could come up after the first's answer was dropped."""
        if (asked := self._asked.get(rehearsal)) is None:
            asked = self._asked[rehearsal] = self.ask(lambda: rehearsal)
        return asked

    def ask_for_templates(self, templates: Iterable[str]) -> list[Future[None]]:
        """Once these are done, rendering the templates compiles no Python."""
        parts = [part for each in templates for part in shaders.parts_of(each)] if self.is_on else []
        for part in parts:
            if part not in self._templates and not shaders.is_compiled(part):
                self._templates[part] = self.pool.submit(partial(_compile_template, part))
        return [self._templates[part] for part in parts if part in self._templates]

    def templates(self, templates: Iterable[str]) -> Steps[None]:
        asked = self.ask_for_templates(templates)
        yield from idle_until(lambda: all(each.done() for each in asked))

    def outcome(self, asked: Asked) -> Steps[Binary | None]:
        yield from idle_until(asked.done)
        if self.pool.fault is not None:
            self._say(self.pool.fault)
        return asked.binary()

    def load(self, binary: Binary | None) -> int | None:
        """The name of a program, or None if it must be compiled from its source."""
        if binary is None:
            return None
        if (name := self._gpu.gl.load_program(*binary)) is None:
            self._gpu.context.clear_errors()
            self._say("the driver refused a program that was compiled ahead")
            if self._files is not None:
                self._files.distrust()
        return name

    @contextmanager
    def first_use(self) -> Iterator[None]:
        """Only the time that a program's first use takes can show that the driver compiled it again."""
        start = time.thread_time()
        yield
        if time.thread_time() - start > _LONGEST_LOAD:
            self._say("the driver compiled again what a helper had compiled, as it does when its cache is full")

    def _rehearse_once(self, describe: Callable[[], Rehearsal | None], helper: Helper) -> Future[Binary | None] | None:
        """This runs on a helper's thread. Those who ask for the same share one answer."""
        rehearsal, binary = describe(), None
        new: Future[Binary | None] = Future()
        with self._lock:
            answer = None if rehearsal is None else self._answers.setdefault(rehearsal.variant, new)
        if rehearsal is None or answer is not new:
            time.sleep(_REST)
            return answer
        try:
            binary = self._rehearse(rehearsal, helper)
        finally:
            new.set_result(binary)
        return new

    def _rehearse(self, rehearsal: Rehearsal, helper: Helper) -> Binary | None:
        if self._files is not None and (kept := self._files.read(rehearsal)) is not None:
            return kept
        if self._runs and not helper.has_opened and self.opening is not None:
            helper.has_opened = True
            if rehearsal != self.opening:
                helper.rehearse(self.opening)
        binary = helper.rehearse(rehearsal)
        if self._files is not None and binary is not None:
            self._files.write(rehearsal, binary)
        return binary

    def _say(self, reason: str, level: int = logging.WARNING) -> None:
        if reason not in self._said:
            self._said.add(reason)
            _log.log(level, "Shaders are compiled in the frame, which may stutter while a model loads: %s.", reason)


def _compile_template(template: str, helper: Helper) -> None:
    shaders.adopt(template, helper.bytecode_of(template))
