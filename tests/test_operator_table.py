"""The table in docs/operators.md comes from the registry. `--write-docs` brings it up to date."""

import itertools

import onnx

from framefit.inference.compiler.support import is_supported
from framefit.inference.operators.registry import OPERATORS
from support import ROOT

PAGE = ROOT / "docs/operators.md"
HEADING = "## The table\n"


def beyond_the_standard(standard):
    domains = {}
    for name in sorted(name for name, each in OPERATORS.items() if not each.is_custom and name not in standard):
        domain, _, short = name.rpartition(".")
        domains.setdefault(f"`{domain}`" if domain else "ONNX Runtime's, in the default domain", []).append(short)
    return "".join(f"| {domain} | {', '.join(names)} |\n" for domain, names in domains.items())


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
        + f"\n| Domain | Also supported |\n| --- | --- |\n{beyond_the_standard(names)}"
    )


def test_the_table_is_current(request):
    before, _, found = PAGE.read_text(encoding="utf-8").partition(HEADING)
    if request.config.getoption("--write-docs"):
        PAGE.write_text(before + HEADING + (found := table()), encoding="utf-8")
    assert found == table()
