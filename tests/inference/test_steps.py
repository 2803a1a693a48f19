"""Taking steps in a frame's turn."""

import gc
import weakref

import pytest

from framefit.inference.base import collector
from framefit.inference.base.collector import Uncounted
from framefit.inference.base.steps import complete, idle_until, is_paced, taking_turn


def test_only_a_paced_turn_idles():
    steps = idle_until(lambda: False, 0.5)
    with taking_turn() as turn:
        assert (next(steps), turn.is_waiting) == (0.5, True)
        complete(idle_until(lambda: False))
        assert is_paced()
    with taking_turn(paced=False) as turn:
        assert (list(steps), turn.is_waiting) == ([], False)


def full_collections_while_allocating(uncounted):
    gc.collect()
    kept, before, count = [], gc.get_stats()[-1]["collections"], len(gc.get_objects())
    for _ in range(100):
        with uncounted.allocating():
            kept.append([[] for _ in range(max(count // 100, 3000))])
    kept.append([[] for _ in range(10_000)])
    return gc.get_stats()[-1]["collections"] - before


def test_what_loading_allocates_sets_off_no_full_collection_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(collector, "_MOST_UNCOUNTED", 10**9)
    assert full_collections_while_allocating(Uncounted()) == 0
    monkeypatch.setattr(collector, "_MOST_UNCOUNTED", 1000)
    assert full_collections_while_allocating(Uncounted()) > 0


def test_cycles_that_loading_makes_are_still_collected():
    class Node:
        def __init__(self):
            self.itself = self

    with Uncounted().allocating():
        dropped, kept = weakref.ref(Node()), Node()
    assert dropped() is None
    later = weakref.ref(kept)
    del kept
    gc.collect()
    assert (later(), gc.isenabled()) == (None, True)


@pytest.mark.parametrize(("manage", "undo"), [(gc.disable, gc.enable), (gc.freeze, gc.unfreeze)])
def test_a_program_that_manages_the_collector_is_left_alone(manage, undo):
    manage()
    try:
        before = gc.isenabled(), gc.get_freeze_count() > 10_000
        with Uncounted().allocating():
            pass
        assert (gc.isenabled(), gc.get_freeze_count() > 10_000) == before
    finally:
        undo()
