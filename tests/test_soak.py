"""The soak passes, and fails when there is a leak or a part of it does nothing."""

from support import ROOT, run_python

SOAK = ROOT / "benchmarks/soak.py"
LEAK = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import churn, soak
kept, play = [], churn.Churn.play_round
def leaky(self, frames):
    play(self, frames)
    gpu = soak.headless_gpu()
    kept.append((gpu.context.depth_renderbuffer((1, 1)), gpu.gl.fence(), b"x" * 30_000_000))
churn.Churn.play_round = leaky
soak.COUNTS_OF_EVERY_ROUND += ("unicorns",)
soak.main()
"""


def test_a_short_soak_is_level():
    printed = run_python(SOAK, "--frames", 800).stdout
    for seen in "gpu runs finished", "cpu runs cancelled", "scripts reloaded", "shaders reloaded", "Nothing piles up":
        assert seen in printed


def test_it_finds_a_leak_and_work_that_is_not_done():
    faults = run_python("-c", LEAK, SOAK.parent, "--frames", 1, status=1).stderr.splitlines()
    assert faults == [
        "Sync objects rose by 1.",
        "Renderbuffer objects rose by 1.",
        "Round 1 had no unicorns.",
        "Memory grew by 10 MB or more.",
    ]
