"""Hearing of whatever would end the process, in time to save."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Those of a crash, such as SIGSEGV, are left out: the instruction that failed would only run again.
_NAMES = ("HUP", "QUIT", "BREAK", "ABRT", "PIPE", "ALRM", "VTALRM", "PROF", "USR1", "USR2", "XCPU", "XFSZ")
_LINUX_NAMES = ("IO", "PWR", "STKFLT")
_CLOSE_EVENT = 2  # The events of a Windows console from this one up are closing, logging off and shutting down.
_SECONDS_TO_END_A_FRAME = 10.0

# A handler may still be running when its block ends, so it is neither removed nor freed.
_console_handlers: list[object] = []


def ending_signals() -> list[int]:
    """Apart from the usual two, one that is ignored, as under `nohup`, or that has a handler is left as it is."""
    names = _NAMES + (_LINUX_NAMES if sys.platform == "linux" else ())
    numbers = [getattr(signal, f"SIG{name}") for name in names if hasattr(signal, f"SIG{name}")]
    numbers += range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1)
    return [signal.SIGINT, signal.SIGTERM, *(each for each in numbers if signal.getsignal(each) == signal.SIG_DFL)]


@contextmanager
def catching_signals(on_signal: Callable[[], None], on_console_closed: Callable[[], None]) -> Iterator[None]:
    """`on_console_closed` is called on another thread, and Windows is kept waiting until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python gives signals only to its main thread.
        return
    ended, has_timer = threading.Event(), False

    def repeat(number: int) -> None:
        if not ended.wait(_SECONDS_TO_END_A_FRAME):
            if sys.platform == "win32":
                signal.raise_signal(number)
            else:
                signal.pthread_kill(threading.main_thread().ident or 0, number)

    def handle(number: int, frame: object) -> None:
        nonlocal has_timer
        if number != signal.SIGINT and not has_timer:  # Nobody may be there to send a second to a script that hangs.
            has_timer = True
            threading.Thread(target=repeat, args=(number,), name="framefit signal", daemon=True).start()
        on_signal()

    def handle_console(event: int) -> bool:
        if event < _CLOSE_EVENT or ended.is_set():
            return False
        on_console_closed()
        return ended.wait()

    with ExitStack() as undo:
        for number in ending_signals():
            undo.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        if hasattr(ctypes, "windll"):  # Windows ends the process once a handler returns, so SIGBREAK comes too late.
            handler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(handle_console)
            _console_handlers.append(handler)
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        undo.callback(ended.set)
        yield
