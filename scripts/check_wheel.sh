#!/usr/bin/env bash
# Build the wheel, install it outside the checkout, and run one epoch of the demo from it.
# Usage: check_wheel.sh [PYTHON]
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${1:-python3}" -m venv "$scratch/venv"
pip=("$scratch/venv/bin/python" -m pip --quiet)
"${pip[@]}" wheel --no-deps --wheel-dir "$scratch" "$checkout"
"${pip[@]}" install --no-compile --constraint "$checkout/constraints.txt" "$scratch"/mlsctl-*.whl

cd "$scratch"
# Nothing is compiled yet, and each of the demo's processes would compile torch again.
env -u MLSCTL_WORKSPACE -u PYTHONDONTWRITEBYTECODE venv/bin/mlsctl demo --set epochs=1
test -s mlsctl-demo/studies/demo/report.html
