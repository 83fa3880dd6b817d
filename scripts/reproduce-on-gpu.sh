#!/usr/bin/env bash
# The best use of a short time on a GPU: its tests, Table I's ResNet-18 energy, then what accuracy cells fit.
# Run it again to go on. Afterwards, scripts/publish.sh copies what finished.
#   scripts/reproduce-on-gpu.sh [BUDGET]    the time for accuracy cells; 4h if left out
set -euo pipefail
cd "$(dirname "$0")/.."
repro=.venv/bin/repro

make test-gpu
# All three methods at both data shares, which includes the cell that the ratios are taken against.
$repro run fama2025 --only experiment=energy --only backbone=resnet18
$repro run fama2025 --only experiment=accuracy --jobs 3 --budget "${1:-4h}" || [ $? = 3 ]
$repro tables fama2025 --table table1
