#!/usr/bin/env bash
# Makes .venv and installs this checkout in it: ./setup.sh [EXTRAS], such as ./setup.sh dev
set -euo pipefail
cd "$(dirname "$0")"
# A Jetson's TensorRT and OpenCV come with the system.
[ -e /etc/nv_tegra_release ] && system=--system-site-packages
[ -d .venv ] || "${PYTHON:-python3}" -m venv ${system:-} .venv
# The tests run on the PyTorch release that the figures were measured with.
if [ "${1:-}" = dev ] && [ -z "${system:-}" ]; then .venv/bin/pip install --quiet torch==2.13.0; fi
.venv/bin/pip install --quiet --editable ".${1:+[$1]}"
