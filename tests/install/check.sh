#!/usr/bin/env bash
# Installs the committed code, as a wheel and from a git URL, into empty environments outside the
# checkout, and runs the main job there. Usage: check.sh UV PYTHON...
set -euo pipefail
uv=$(realpath "$1")
shift
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$root" clone
"$uv" build --quiet --wheel --out-dir wheel clone
for python in "$@"; do
    for source in "$scratch"/wheel/*.whl "git+file://$root"; do
        rm -rf env work && mkdir work
        "$uv" venv --quiet --python "$python" env
        "$uv" pip install --quiet --python env/bin/python "$source"
        (cd work && PATH="$scratch/env/bin:$PATH" python "$here/main_job.py")
        echo "ok: $(env/bin/python --version), ${source##*/}"
    done
done
