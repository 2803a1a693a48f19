"""The program of a helper process. It answers calls from its standard input, and ends when that does.

It is run as a file, so that neither the library nor the user's own script is imported.
"""

import ctypes
import faulthandler
import os
import pickle
import queue
import runpy
import signal
import sys
import threading
from pathlib import Path
from typing import Any

_NICENESS = 10
_LONGEST_CALL = 120  # Seconds, after which the driver is taken to have hung.
_PR_SET_PDEATHSIG = 1


def main(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the parent's to handle.
    if sys.platform == "linux":  # A fork of the parent would hold the pipe open after the parent's death.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            return
    if sys.platform != "win32":
        os.nice(_NICENESS)
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # A call that Ctrl-Z had stopped would be taken to have hung.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers print.
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    folders, settings = calls.get()
    sys.path += folders  # Last, since a script's folder may hold a file that is named like a standard module.
    stage = None
    while True:
        name, argument = calls.get()
        faulthandler.dump_traceback_later(_LONGEST_CALL, exit=True)
        try:
            if name == "bytecode_of":
                from framefit import shaders

                reply = shaders.bytecode_of(argument), None
            else:
                stage = stage or runpy.run_path(str(Path(__file__).with_name("rehearsal.py")))["Stage"](*settings)
                reply = stage.rehearse(argument), None
            answer = pickle.dumps(reply)
        except Exception as error:
            answer = pickle.dumps((None, str(error) or repr(error)))
        faulthandler.cancel_dump_traceback_later()
        replies.write(answer)
        replies.flush()


def _listen(calls: "queue.SimpleQueue[Any]") -> None:
    """On a thread of its own, it sees the parent's end even in the middle of a compile."""
    try:
        with os.fdopen(0, "rb") as pipe:  # A frozen program with no console has no sys.stdin.
            while True:
                calls.put(pickle.load(pipe))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[-1]))
