#!/usr/bin/env bash
# Write requirements.lock and requirements-dev.lock from pyproject.toml. Needs uv (set UV to its path).
# Versions already locked are kept; arguments go to uv, as in: scripts/lock.sh --upgrade-package duckdb
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The wheel is built without isolation, so that its build backend is locked too.
python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' \
  > "$scratch/build.txt"
# A newer torch may need a newer CUDA, and so another base image and driver: change these by hand.
printf '%s\n' torch==2.14.1 torchvision==0.29.1 > "$scratch/torch.txt"

# Extras stay in the file because pip before 23.3 takes `name[extra]` for an unlocked package.
compile() {
  "${UV:-uv}" pip compile pyproject.toml "$scratch/build.txt" --quiet \
    --extra slurm --extra timm --extra onnx --extra tensorboard \
    --universal --python-version 3.11 --generate-hashes --no-strip-extras --no-annotate \
    --custom-compile-command scripts/lock.sh "$@"
}

compile --extra dev --constraints "$scratch/torch.txt" --output-file requirements-dev.lock "$@"
# Starting from a copy keeps every version equal in the two files.
cp requirements-dev.lock requirements.lock
compile --output-file requirements.lock
