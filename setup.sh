#!/usr/bin/env bash
# Makes .venv and installs this checkout in it: ./setup.sh [EXTRAS], such as ./setup.sh dev
# $PYTHON chooses the interpreter, and $VENV another place.
set -euo pipefail
cd "$(dirname "$0")"
extras=${1:-} venv=${VENV:-.venv} python=
newest=$(cat .python-version) # that ONNX Runtime is built for

fail() { echo "error: $1" >&2 && exit 1; }

if [ -e /etc/nv_tegra_release ]; then
    export PATH=$PATH:/usr/local/cuda/bin # pycuda compiles against the toolkit
    command -v nvcc >/dev/null || fail "CUDA is missing: run sudo apt install nvidia-jetpack python3-dev python3-venv"
    extras=device${extras:+,$extras}
    system=--system-site-packages # a Jetson's TensorRT and OpenCV come with the system
    python=/usr/bin/python3
elif python3 -c "import sys; sys.exit(sys.version_info[:2] <= (${newest/./, }))"; then
    python=python$newest
fi
python=${PYTHON:-${python:-python3}}
"$python" -c "import sys; sys.exit(sys.version_info < (3, 10))" ||
    fail "twinsr needs Python $newest, or back to 3.10: install it, or set PYTHON to one, or flash JetPack 6.1 or later"
if [ ! -x "$venv/bin/pip" ] || [ -n "${system:-}" ]; then
    "$python" -m venv ${system:-} "$venv" || fail "cannot make $venv: on Ubuntu, run sudo apt install python3-venv"
fi

# Ubuntu 22.04's pip builds with the system's setuptools, which is too old.
"$venv/bin/python" -m pip install --quiet "pip>=23.1"
"$venv/bin/python" -m pip install --quiet --editable ".${extras:+[$extras]}"
