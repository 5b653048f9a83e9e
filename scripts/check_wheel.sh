#!/usr/bin/env bash
# Build the wheel and install it outside the checkout. From it, run the first example of
# docs/python.md and the demo, both at toy size.
# Usage: check_wheel.sh PYTHON, of an environment that has mlsctl's dependencies.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset MLSCTL_WORKSPACE PYTHONPATH PYTHONDONTWRITEBYTECODE

"$python" -m venv --without-pip "$scratch/venv"
"$python" -m pip --quiet wheel --no-deps --wheel-dir "$scratch" "$checkout"
"$python" "$checkout/scripts/link_dependencies.py" "$scratch"/venv/lib/*/site-packages
"$python" -m pip --quiet --python "$scratch/venv" install --no-index "$scratch"/mlsctl-*.whl

cd "$scratch"
model='encoder_layers=1, decoder_layers=1, width=32, ffn_width=32, warmup=5, epochs=2, average=2'
toy="merges=200, generate=dict(train=400, valid=20, test=30), training=dict(demo=dict($model, max_len_b=10))"
awk '/^```$/ {exit} found; /^```python$/ {found = 1}' "$checkout/docs/python.md" |
    sed "s/\"multi30k-deen\", merges=4000/\"demo\", $toy/" >example.py
grep --quiet '"demo"' example.py # Or else it would download a corpus.
MLSCTL_WORKSPACE=mlsctl-demo venv/bin/python example.py | tee printed.txt
grep --quiet MLS printed.txt

# It finds that dataset, and reuses the example's runs.
venv/bin/mlsctl demo | tee demo.txt
tail -n 1 demo.txt | grep --quiet '^Verdict '
test -s mlsctl-demo/studies/demo/report.html
