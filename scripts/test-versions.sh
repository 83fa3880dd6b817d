#!/usr/bin/env bash
# Try the ends of what pyproject.toml admits, in a scratch environment. Needs uv (set UV to its path) and 6 GB.
#   scripts/test-versions.sh lowest [PYTEST ARGUMENTS]    every lower bound, on the oldest Python
#   scripts/test-versions.sh newest [PYTEST ARGUMENTS]    the newest releases, on the newest Python
# PYTHON names another interpreter, and VENV a folder in which the environment is kept for the next time.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
  lowest) python=3.11 resolution=lowest-direct ;;
  newest) python=3.13 resolution=highest ;;
  *) sed -n '3,5s/^# *//p' "$0" >&2; exit 2 ;;
esac
shift

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
venv=${VENV:-$scratch/venv}
uv=${UV:-uv}

"$uv" venv --quiet --allow-existing --python "${PYTHON:-$python}" "$venv"
"$uv" pip compile pyproject.toml --quiet --all-extras --resolution "$resolution" --python "$venv" --output-file "$scratch/versions.txt"
"$uv" pip sync --quiet --python "$venv" "$scratch/versions.txt"
"$uv" pip install --quiet --python "$venv" --no-deps --no-build-isolation --editable .

"$venv/bin/repro" run smoke --device cpu --artifacts "$scratch/runs"
"$venv/bin/repro" report smoke --artifacts "$scratch/runs" --out "$scratch/report.html"
"$venv/bin/repro" verify smoke --artifacts "$scratch/runs"
OMP_NUM_THREADS=1 "$venv/bin/pytest" -q -m "not gpu" "$@"
