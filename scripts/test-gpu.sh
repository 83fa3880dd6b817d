#!/usr/bin/env bash
# The acceptance test for a GPU. Each part has a process of its own, since a fault on the device can spoil
# everything after it in a process, and a time limit. The limits add up to less than eight minutes.
# With --stand-in, the same tests run on a CPU that imitates CUDA's graphs.
set -u
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}

marks=gpu
if [[ ${1:-} == --stand-in ]]; then
    marks="not gpu"
elif ! "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
    echo "torch sees no GPU: run \`repro doctor\`." >&2
    exit 2
fi

summary="" failed=0
log=$(mktemp)
trap 'rm -f "$log"' EXIT

part() {
    local name=$1 limit=$2 verdict=passed
    shift 2
    echo "== $name"
    timeout --kill-after=2 "$limit" "$python" -m pytest -v -rfEs --tb=short -m "$marks" "$@" 2>&1 | tee "$log"
    local status=${PIPESTATUS[0]} counts
    counts=$(tail -n 1 "$log" | tr -d =)
    if ((status == 124 || status == 137)); then
        verdict=FAILED counts=" not finished after $limit s"
    elif ((status != 0)); then
        verdict=FAILED
    elif [[ $counts != *passed* ]]; then
        verdict=skipped
    fi
    [[ $verdict == FAILED ]] && failed=1
    summary+=$(printf '%-8s %-42s%s' "$verdict" "$name" "$counts")$'\n'
}

part "Graphs against eager steps" 110 tests/gpu/test_graphs.py
part "The GPU against the CPU" 90 tests/gpu/test_against_cpu.py
part "bf16 against fp32" 55 tests/gpu/test_precision.py
part "Resuming" 45 tests/gpu/test_resume.py
part "Falling back from a failed capture" 35 tests/gpu/test_fallback.py
part "Memory, pinning and augmentation" 55 tests/gpu/test_memory.py tests/training/augment
part "The energy counter, and a second process" 60 tests/energy

printf '\n%s' "$summary"
exit $failed
