"""What every program needs: the library, its shaders, and the program's own assets."""

from typing import Any

from framefit.cli.freezing import assets_beside, data_in, modules_in

hiddenimports = modules_in("inference", "shaders")
datas = data_in("inference", "shaders")


def hook(api: Any) -> None:
    api.add_datas(assets_beside(api.analysis.inputs))
