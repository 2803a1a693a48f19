"""The demos' own files."""

from framefit.cli.freezing import data_in

datas = data_in("demos")
