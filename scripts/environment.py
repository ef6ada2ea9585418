"""The virtual environment of the other scripts. VENV chooses its folder.

Run by itself, it installs cvdist with the extras given, such as "[lint]", and prints the folder of its programs.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def set_up(extras=""):
    """Install cvdist, and return the environment's Python."""
    if sys.version_info < (3, 14):  # noqa: UP036 (this runs before anything is installed)
        sys.exit(f"cvdist needs Python 3.14 or later, and this is {sys.version.split()[0]}.")
    folder = Path(os.environ.get("VENV") or ROOT / ".venv").absolute()
    programs, ending = (folder / "Scripts", ".exe") if os.name == "nt" else (folder / "bin", "")
    python, uv = programs / f"python{ending}", programs / f"uv{ending}"
    if not uv.exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        run(python, "-m", "pip", "install", "--quiet", "uv")
    run(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "--editable", f"{ROOT}{extras}")
    return python


def run(*command, **keywords):
    """Run a command, and exit with its status if it fails."""
    if status := subprocess.call(list(map(str, command)), **keywords):
        sys.exit(status)


if __name__ == "__main__":
    print(set_up(*sys.argv[1:]).parent)
