"""What an app needs. Scene files can name the models that ship, with no import to show it."""

from PyInstaller.utils.hooks import collect_dynamic_libs

from framefit.cli.freezing import data_in, modules_in

hiddenimports = modules_in("engine", "assets")
datas = data_in("engine", "assets")
binaries = collect_dynamic_libs("glfw")
