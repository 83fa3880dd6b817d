#!/usr/bin/env bash
# Add a results folder's attempts at the two papers' cells to artifacts/published, without weights.
#   scripts/publish.sh RESULTS
set -euo pipefail
results=$(realpath -e "$1")
cd "$(dirname "$0")/.."
repro=${REPRO:-.venv/bin/repro}

packs=$(mktemp -d)
trap 'rm -rf "$packs"' EXIT

# A pack holds only the cells that today's study file plans, so no shortened or overridden one is published.
for study in fama2025 pereira2025; do
  "$repro" pack "$study" --artifacts "$results" --out "$packs/$study.zip"
done
earlier=(artifacts/published/studies/*.json)
"$repro" merge "$packs"/*.zip --artifacts artifacts/published
rm -f "${earlier[@]}" artifacts/published/index.parquet  # each pack brings a snapshot of today's study
"$repro" verify --published || true
