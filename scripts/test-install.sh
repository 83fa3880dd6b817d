#!/usr/bin/env bash
# Install HEAD outside the checkout, from a wheel and from a git URL, and run the smoke study with each.
# The dependencies are borrowed from .venv, since torch is several gigabytes.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$checkout/.venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset REPRO_ARTIFACTS
packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

"$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch" "git+file://$checkout"
for source in "$scratch"/*.whl "git+file://$checkout"; do
  home=$(mktemp -d -p "$scratch")
  "$python" -m venv "$home/venv"
  packages "$python" > "$(packages "$home/venv/bin/python")/borrowed.pth"
  "$home/venv/bin/python" -m pip install --quiet --no-deps --no-build-isolation --ignore-installed "$source"
  (
    cd "$home"
    PATH=$home/venv/bin:$PATH
    python -c 'import repro, sys; assert repro.__file__.startswith(sys.prefix), repro.__file__'
    LC_ALL=C repro validate fama2025 pereira2025
    repro run smoke --device cpu
    repro verify
  )
done
echo "Both installs ran and verified the smoke study."
