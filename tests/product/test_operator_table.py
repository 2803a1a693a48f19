"""The table in docs/operators.md comes from the registry. `--write-docs` brings it up to date."""

import itertools

import onnx

from framefit.inference.compiler.support import is_supported
from support import ROOT

PAGE = ROOT / "docs/operators.md"
HEADING = "## The table\n"


def table():
    names = sorted({schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""})
    supported = [name for name in names if is_supported(name)]
    rows = [
        f"| {letter} | {', '.join(group)} |" for letter, group in itertools.groupby(supported, key=lambda name: name[0])
    ]
    others = ", ".join(name for name in names if name not in supported)
    return (
        f"\n{len(supported)} operators.\n\n| | Supported |\n| --- | --- |\n"
        + "\n".join(rows)
        + f"\n\nNot supported: {others}.\n"
    )


def test_the_table_is_current(request):
    before, _, found = PAGE.read_text(encoding="utf-8").partition(HEADING)
    if request.config.getoption("--write-docs"):
        PAGE.write_text(before + HEADING + (found := table()), encoding="utf-8")
    assert found == table()
