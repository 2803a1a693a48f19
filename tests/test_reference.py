"""The API reference builds, and everything in it is described."""

import re
import runpy

import pytest

import framefit.inference
from support import ROOT


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(ROOT / "docs/reference.py")


@pytest.fixture(scope="module")
def modules(tool):
    return tool["public_api"]()


def test_every_public_name_has_a_docstring_of_whole_sentences(modules):
    entries = [each for module in modules.values() for each in module.members.values()]
    entries += [member for each in entries if each.kind == "class" for member in each.own_members]
    assert {"framefit.engine.Input.was_pressed", "framefit.engine.InputPlaceholder.scale"} <= {
        each.fullname for each in entries
    }
    # pdoc would give a class the docstring of its base.
    assert [each.fullname for each in entries if each.kind == "class" and not each.obj.__doc__] == []
    described = (each for each in entries if each.name != "__init__" and "@private" not in each.docstring)
    assert [each.fullname for each in described if not re.search(r"\.[\"`)]?(\n|$)", each.docstring)] == []


def test_a_page_has_an_entry_for_each_export(tool, modules, tmp_path):
    assert tool["build"]({"framefit.inference": modules["framefit.inference"]}, tmp_path).is_file()
    page = (tmp_path / "framefit/inference.html").read_text(encoding="utf-8")
    assert {*re.findall(r'<section id="(\w+)"', page), "functional"} == set(framefit.inference.__all__)
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r'id="([^"]+)"', page))
    assert "Make a tensor that is filled with zeros." in page
