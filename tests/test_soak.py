"""The soak passes, and fails when there is a leak or a part of it does nothing."""

from support import ROOT, run_python

# Time passes only as it is read, and work is metered by it, so budgets cut in the same places on any machine.
ON_A_FAKE_CLOCK = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import churn, soak
def now(self):
    self.skipped += 0.00002
    return self.skipped
soak.HurriedClock.now = now
soak.headless_gpu().blocks = True
"""
LEAK = """
kept, play = [], churn.Churn.play_round
def leaky(self, frames):
    play(self, frames)
    gpu = soak.headless_gpu()
    kept.append((gpu.context.depth_renderbuffer((1, 1)), gpu.gl.fence(), b"x" * 30_000_000))
churn.Churn.play_round = leaky
soak.COUNTS_OF_EVERY_ROUND += ("unicorns",)
"""


def soak(frames, change="", status=0):
    program = f"{ON_A_FAKE_CLOCK}{change}soak.main()"
    return run_python("-c", program, ROOT / "benchmarks", "--frames", frames, status=status)


def test_a_short_soak_is_level():
    printed = soak(800).stdout
    for seen in "gpu runs finished", "cpu runs cancelled", "scripts reloaded", "shaders reloaded", "Nothing piles up":
        assert seen in printed


def test_it_finds_a_leak_and_work_that_is_not_done():
    assert soak(1, LEAK, status=1).stderr.splitlines() == [
        "Sync objects rose by 1.",
        "Renderbuffer objects rose by 1.",
        "Round 1 had no unicorns.",
        "Memory grew by 10 MB or more.",
    ]
