#!/usr/bin/env bash
# Start a one-node Slurm on loopback, run the smoke study through it, requeue one job midway, and verify.
# Needs root, and Debian's or Ubuntu's slurmctld, slurmd, slurm-client and munge. It touches no other Slurm.
set -euo pipefail
cd "$(dirname "$0")/.."
repro=${REPRO:-$PWD/.venv/bin/repro}

for program in slurmctld slurmd sbatch munged; do
  command -v $program >/dev/null || { echo "apt-get install slurmctld slurmd slurm-client munge" >&2; exit 2; }
done
[ "$(id -u)" = 0 ] || { echo "slurmd needs root." >&2; exit 2; }

work=$(mktemp -d)
chmod 755 "$work"
daemons=()
finish() {
  status=$?
  [ $status = 0 ] || tail -n 20 "$work"/*.log "$work"/runs/.slurm/*.err >&2 || true
  scancel --name repro 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap finish EXIT
await() {
  for _ in $(seq 1200); do
    if eval "$1" >/dev/null 2>&1; then return; fi
    sleep 0.5
  done
  echo "Gave up waiting for: $1" >&2
  return 1
}

export SLURM_CONF=$work/slurm.conf REPRO_ARTIFACTS=$work/runs
host=$(hostname -s)
mkdir "$work/state" "$work/spool"
cat > "$SLURM_CONF" <<CONF
ClusterName=repro
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=test Nodes=$host State=UP
CONF

head -c 128 /dev/urandom > "$work/munge.key"
chmod 600 "$work/munge.key"
munged --foreground --force --socket "$work/munge.socket" --key-file "$work/munge.key" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" > "$work/munge.log" 2>&1 &
daemons+=($!)
await "test -S $work/munge.socket"
slurmctld -D > "$work/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N "$host" > "$work/slurmd.log" 2>&1 &
daemons+=($!)
await "sinfo --noheader --format %T | grep -x idle"

OMP_NUM_THREADS=1 "$repro" run smoke --set checkpoint_seconds=0 \
  --slurm --partition test --gpus 0 --cpus 1 --time-limit 20m

# The slowest cell gets the warning that Slurm sends before a time limit, once it has an epoch to resume from.
cell=$("$repro" status smoke --only pipeline=reference | awk '/^digits-/ { print $1 }') || true
await "ls $work/runs/cells/$cell/*/checkpoint.pt"
log=$(grep -l "Starting $cell" "$work"/runs/.slurm/*.err)
job=$(basename "$log" _0_log.err)
timeout 10 scancel --signal USR2 "$job" || true # it can go on trying after the job has had the signal
await "grep 'Requeued job' $work/runs/.slurm/${job}_0_log.out"
await "squeue --noheader --jobs $job --format %T | grep PENDING"
sleep 11 # slurmd refuses a requeued job until its old credential has expired
scontrol update JobId="$job" StartTime=now || true
await "test -z \"\$(squeue --noheader)\""

grep "stopped, with" "$log"
grep "Resuming $cell" "$log"
"$repro" status smoke
"$repro" verify

# A script gets its value as one argument, and all the CPUs that were asked for.
cat > "$work/script.yaml" <<'STUDY'
name: script
experiments:
  main:
    command: [sh, -c, 'echo "$1 on $SLURM_CPUS_PER_TASK" > seen', sh, "{value}"]
    grid: {value: ["$(touch hacked); a b"]}
STUDY
"$repro" run "$work/script.yaml" --allow-commands --slurm --gpus 0 --cpus "$(nproc)" --partition test
await "test -z \"\$(squeue --noheader)\""
"$repro" status "$work/script.yaml"
grep --fixed-strings --line-regexp "\$(touch hacked); a b on $(nproc)" "$work/seen"
echo "The smoke study ran through Slurm, with one requeue, and so did a script."
