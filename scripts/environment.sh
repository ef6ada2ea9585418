# Sourced by the other scripts: makes a virtual environment with cvdist in it, and activates it.
# PYTHON chooses the interpreter and VENV the folder. The argument lists extras, such as "[test]".
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${VENV:-$root/.venv}
if [ ! -x "$venv/bin/uv" ]; then
    "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet uv
fi
"$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" --editable "$root${1:-}"
export PATH="$venv/bin:$PATH"
