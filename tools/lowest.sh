#!/usr/bin/env bash
# Runs opcert with each dependency at the lower bound that pyproject.toml gives it.
# Usage: tools/lowest.sh FOLDER. The environment is made in that folder, and kept for the next run.
set -euo pipefail
venv=$(realpath --canonicalize-missing "$1")
root=$(realpath "$(dirname "$0")/..")
mark=$venv/.holds-the-lower-bounds

if [ -e "$venv" ] && [ ! -e "$mark" ]; then
    echo "$venv exists, and this script did not make it. Name a new folder." >&2
    exit 2
fi
mkdir -p "$venv"
touch "$mark"
"${PYTHON:-python3}" -m venv "$venv"
export PATH=$venv/bin:$PATH
grep -oP '"\K[\w-]+>=[\d.]+' "$root/pyproject.toml" | sed 's/>=/==/' >"$venv/bounds.txt"
pip install --quiet --constraint "$venv/bounds.txt" \
    --editable "$root[dev,inductor,jax,onnxruntime,triton]"
# A check in the interpreter needs a later Triton than the oldest PyTorch brings.
later_triton=$venv/later-triton
[ -d "$later_triton" ] || pip install --quiet --no-deps --target "$later_triton" triton==3.6.0

results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT
failures=0

# The first argument is the right exit status of the command that follows it.
expect() {
    local status=0
    echo "== ${*:2}"
    "${@:2}" || status=$?
    if [ "$status" != "$1" ]; then
        echo "== FAILED: the exit status is $status, and should be $1"
        failures=$((failures + 1))
    fi
}

cd "$results"
for backend in numpy torch numba triton onnxruntime; do
    expect 0 opcert run --backend $backend --level smoke
done
# On some processors, JAX's broadcast_to flushes bfloat16 subnormals.
expect 0 opcert run --backend jax --level smoke -k "not (Expand and bfloat16)"
expect 0 opcert run --backend inductor --level smoke --op Exp --dtype float32

examples=$root/examples/triton
model=$examples/model.py:rms_norm
check=(opcert check --reference "$model" --inputs "... n, n" --dtype float16 --device cpu)
expect 0 "${check[@]}" "$model"
expect 0 "${check[@]}" "$model" --backward
expect 5 "${check[@]}" "$examples/rms_norm.py:rms_norm"
expect 0 env PYTHONPATH="$later_triton" "${check[@]}" "$examples/rms_norm.py:rms_norm"
expect 1 env PYTHONPATH="$later_triton" "${check[@]}" "$examples/rms_norm.py:rms_norm_wrong"

cd "$root"
expect 0 env PYTHONPATH="$later_triton" pytest -q tests/backends/test_triton_*.py \
    tests/conformance/pairs/test_launches.py
# This PyTorch has no _scaled_mm on the CPU, and its log1p overflows near the largest float32.
expect 0 pytest -q tests/reference/tracing -k "not (scaled_mm or log1p or table_reaches)"
expect 0 pytest -q tests/specs tests/conformance/pairs \
    --ignore tests/conformance/pairs/test_launches.py \
    tests/strategies/test_{shrink,values}.py \
    tests/reference/test_{arithmetic,bundled}.py tests/reports/test_{examples,formats,html,text}.py \
    tests/conformance/{api,waiving} tests/conformance/cli/test_run.py \
    tests/end_to_end/test_packaging.py

echo "== $failures commands failed"
[ "$failures" = 0 ]
