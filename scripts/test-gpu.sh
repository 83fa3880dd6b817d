#!/usr/bin/env bash
# The acceptance test for a GPU. Each part has a process of its own, since a fault on the device can spoil
# all that follows. A part that hangs is stopped.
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

limit=300
summary="" failed=0
log=$(mktemp)
trap 'rm -f "$log"' EXIT

part() {
    local name=$1 verdict=passed
    shift
    echo "== $name"
    timeout --kill-after=2 "$limit" "$python" -m pytest -v -rfEs --tb=short -m "$marks" "$@" 2>&1 | tee "$log"
    local status=${PIPESTATUS[0]} counts
    counts=$(tail -n 1 "$log" | tr -d =)
    if ((status == 124 || status == 137)); then
        verdict=FAILED counts=" not finished after $limit s"
    elif ((status != 0 && status != 5)); then  # 5: the stand-in has no test of this part
        verdict=FAILED
    elif [[ $counts != *passed* ]]; then
        verdict=skipped
    fi
    [[ $verdict == FAILED ]] && failed=1
    summary+=$(printf '%-8s %-42s%s' "$verdict" "$name" "$counts")$'\n'
}

part "The energy counter, and a second process" tests/energy/test_gpu.py
part "Graphs against eager steps" tests/gpu/test_graphs.py
part "The GPU against the CPU" tests/gpu/test_against_cpu.py
part "bf16 against fp32" tests/gpu/test_precision.py
part "Resuming" tests/gpu/test_resume.py
part "Falling back from a failed capture" tests/gpu/test_fallback.py
part "Memory, pinning and augmentation" tests/gpu/test_memory.py tests/training/augment
limit=900 part "Compiled steps" tests/gpu/test_compilation.py
part "Whole studies, alone and side by side" tests/gpu/test_study.py

printf '\n%s' "$summary"
exit $failed
