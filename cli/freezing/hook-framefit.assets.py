"""The models that ship, for a program that uses them without the engine."""

from framefit.cli.freezing import data_in

datas = data_in("assets")
