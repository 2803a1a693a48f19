"""This runs before a frozen program's script. With no Python to start, the program is its own helper process."""


def _serve_as_helper() -> None:
    import runpy
    import sys
    from pathlib import Path

    flag = vars(sys)["framefit_helper_flag"] = "--framefit-compile-shaders"
    if sys.argv[1:2] == [flag]:
        program = Path(vars(sys)["_MEIPASS"], "framefit/inference/devices/opengl/helper_main.py")
        runpy.run_path(str(program), run_name="__main__")
        sys.exit()


_serve_as_helper()
del _serve_as_helper  # The script shares these globals.
