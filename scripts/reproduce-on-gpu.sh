#!/usr/bin/env bash
# The best use of a GPU for a given time: the cells of both papers that are not published, the most telling
# first. It starts no cell that it does not expect to finish. Run it again to go on.
# `make test-gpu` tests the card beforehand, and scripts/publish.sh afterwards copies what finished.
#   scripts/reproduce-on-gpu.sh [BUDGET [OPTION...]]    4h if left out; `repro run` gets the options
set -uo pipefail
cd "$(dirname "$0")/.." || exit 2
python=${PYTHON:-.venv/bin/python}

parse='
import sys
from repro.errors import InputError
from repro.execution.durations import parse_seconds
try:
    print(round(parse_seconds(sys.argv[1])))
except InputError as error:
    sys.exit(f"Error: {error}")
'
budget=$("$python" -c "$parse" "${1:-4h}") || exit 2
options=("${@:2}")
least=60 # seconds; no cell starts and ends in less
failed=0
trap 'exit 130' INT TERM

# stage STUDY FILTER...
stage() {
    local study=$1 left=$((budget - SECONDS)) filters=("${@:2}")
    ((left < least)) && return
    echo "== $study ${filters[*]}"
    "$python" -m repro run "$study" "${filters[@]/#/--only=}" \
        --with-published --whole-cells --budget "${left}s" "${options[@]}"
    case $? in
    0 | 3) ;;
    1) failed=1 ;;
    *) exit 2 ;;
    esac
}

# Famá's published cells that lack an evaluation. The checks that fail rest on these.
stage fama2025 experiment=accuracy fraction=0.2 backbone=resnet18,squeezenet
stage pereira2025 experiment=accuracy dataset=cifar10 fraction=0.2 seed=0
# The rest of Table I at 20%. A SimCLR cell also settles its values in Table II.
stage fama2025 experiment=accuracy fraction=0.2 method=simclr
stage fama2025 experiment=accuracy fraction=0.2
# Energy, beginning with the cell that the ratios are taken against.
stage fama2025 experiment=energy method=simclr backbone=resnet18
stage fama2025 experiment=energy fraction=0.2
stage fama2025 experiment=moco_seeds
stage fama2025 experiment=accuracy,energy
stage pereira2025 dataset=cifar10 seed=0
exit $failed
