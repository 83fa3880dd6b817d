"""What one element of a Slurm array runs: the job that `run --slurm` submitted, read from standard input."""

import pickle
import sys

from repro.cli.app import main
from repro.execution.launch import run_submitted


def _run() -> None:
    sys.exit(run_submitted(*pickle.load(sys.stdin.buffer)).exit_status)


if __name__ == "__main__":
    main(_run)
