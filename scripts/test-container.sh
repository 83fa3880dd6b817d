#!/usr/bin/env bash
# Build the Dockerfile and use the image as a reviewer would: with Docker where an engine answers, and
# otherwise (as root) with buildah, on a Debian base that debootstrap makes once.
#   BASE          another base image
#   REPRO_DATA    a folder that holds cifar10/, on which to run Famá's ResNet-18 cells, shortened
#   BUILD_MOUNTS  buildah only: space-separated HOST:CONTAINER paths to mount read-only during the build
set -euo pipefail
cd "$(dirname "$0")/.."

image=repro-test
stranger=54321 # a uid that the image has never heard of
scratch=$(mktemp -d)
results=
trap 'rm -rf "$scratch"; [[ $results != repro-test-* ]] || docker volume rm "$results" > /dev/null' EXIT
build=(--tag "$image" --build-arg "REPRO_COMMIT=$(git rev-parse HEAD 2> /dev/null || true)")

fail() {
  echo "test-container: $*" >&2
  exit 1
}

# Each engine defines `launch OPTION... -- ARGUMENT...`, which runs the entry point (or $entry) in a new
# container with no network, and names a `transient` folder that would vanish with that container.
use_docker() {
  docker build "${build[@]}" ${BASE:+--build-arg "BASE=$BASE"} .
  results=$(docker volume create "repro-test-$$")
  transient=/dev/shm/results
  docker compose --profile cpu config --quiet
  launch() {
    local options=()
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    docker run --rm --read-only --network none ${entry:+--entrypoint "$entry"} "${options[@]}" "$image" "${@:2}"
  }
}

use_buildah() {
  command -v buildah > /dev/null || fail "needs a Docker engine, or buildah and debootstrap"
  export BUILDAH_ISOLATION=chroot
  local base=${BASE:-localhost/repro-debian-base} container mount
  if [[ -z ${BASE:-} ]] && ! buildah inspect --type image "$base" &> /dev/null; then
    debootstrap --variant=minbase bookworm "$scratch/base"
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$scratch/base" /
    buildah commit --quiet --rm "$container" "$base"
  fi
  for mount in ${BUILD_MOUNTS:-}; do build+=(--volume "$mount:ro"); done
  buildah bud --layers "${build[@]}" --build-arg "BASE=$base" .
  results=$scratch/results
  install -d -m 1777 "$results"
  transient=/var/tmp/results # on the writable layer
  launch() {
    local options=() program container status=0
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    program=$(buildah inspect --type image --format '{{index .OCIv1.Config.Entrypoint 0}}' "$image")
    container=$(buildah from --pull-never "$image")
    unshare --net buildah run "${options[@]}" "$container" -- "${entry:-$program}" "${@:2}" || status=$?
    buildah rm "$container" > /dev/null
    return "$status"
  }
}

# expect STATUSES TEXT OPTION... -- ARGUMENT...
expect() {
  local statuses=$1 text=$2 status=0
  shift 2
  echo "== $*"
  launch ${OMP_NUM_THREADS:+--env "OMP_NUM_THREADS=$OMP_NUM_THREADS"} "$@" < /dev/null 2>&1 | tee "$scratch/output" || status=$?
  [[ $status =~ ^($statuses)$ ]] || fail "exit status $status, expected $statuses"
  grep --quiet --fixed-strings -- "$text" "$scratch/output" || fail "the output lacks '$text'"
  ! grep --quiet Traceback "$scratch/output" || fail "the output holds a traceback"
}

if docker info &> /dev/null; then use_docker; else use_buildah; fi

expect 0 "--gpus all" --volume "$results:/results" -- doctor
expect 2 "--gpus all" -- run spec/famá2025.yaml
expect 2 "would vanish" -- run spec/famá2025.yaml --device cpu --artifacts "$transient"
expect 2 "Cannot write" --volume "$results:/results:ro" -- run spec/smoke.yaml
expect 0 smoke --user "$stranger" --volume "$results:/results" -- run spec/smoke.yaml
expect 0 pass --volume "$results:/results:ro" -- verify
expect "0|1|3" "off by" -- verify --published # the verdicts are the papers' matter, not the image's

entry=env expect 2 "no home folder" --user "$stranger" -- -u HOME repro run smoke --artifacts /tmp/results
entry=python expect 0 extras --env ORT_DISABLE_TELEMETRY=1 -- -c 'import onnx, onnxruntime, submitit, tensorboard, timm; print("extras")'

if [[ -n ${REPRO_DATA:-} ]]; then
  mounts=(--user "$stranger" --volume "$results:/results" --volume "$(realpath "$REPRO_DATA"):/data:ro")
  expect 0 "0 failed, 0 left" "${mounts[@]}" -- run spec/famá2025.yaml --smoke --only backbone=resnet18
  # A shortened run is compared with the paper, and can never pass.
  expect 3 "fama2025 --smoke" --volume "$results:/results:ro" -- verify
fi

# SIGTERM is what `docker stop` sends. The first line of progress comes long before a checkpoint is due.
# shellcheck disable=SC2016
entry=bash expect 0 checkpoint.pt -- -c '
  : > /tmp/log
  repro run smoke --only method=supervised --set epochs=10000 --set checkpoint_seconds=3600 2> /tmp/log &
  until grep -Eq ": epoch ([2-9]|[1-9][0-9])" /tmp/log; do kill -0 $! && sleep 1 || break; done
  kill -TERM $!
  wait $!
  status=$?
  cat /tmp/log
  [[ $status == 3 ]] && find /results -name "*.pt"'
echo "test-container: passed"
