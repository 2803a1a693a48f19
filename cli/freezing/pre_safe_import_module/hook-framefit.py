"""An editable install is found by an import hook, which PyInstaller does not follow. So it is told the folder."""

from typing import Any

from framefit.cli.freezing import PACKAGE


def pre_safe_import_module(api: Any) -> None:
    api.add_runtime_package("framefit")
    api.module_graph.find_node("framefit").packagepath = [str(PACKAGE)]
