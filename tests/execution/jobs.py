"""Jobs for cells with no data fetched, and workers whose processes follow a script."""

import signal
from pathlib import Path
from unittest.mock import Mock

from repro.execution import estimate, runner
from repro.execution.jobs import TrainingJob
from repro.execution.messages import Outcome
from repro.execution.worker import Worker
from repro.store.attempts import Attempt
from repro.training.sizes import DataSizes

KILL = object()
DONE = Outcome("done", Attempt(Path(), "cell", "{}", "", "", "", "finished"))


def job_of(cell, root, digests=None):
    digests = digests or dict.fromkeys(cell.subjects().values(), "")
    data = DataSizes(1438, 10)
    return TrainingJob(cell=cell, root=root, digests=digests, data_dir=root, data=data)


class ScriptedWorker(Worker):
    """Its process sends these events, or dies by SIGKILL at KILL. With none left, it answers no SIGTERM."""

    def __init__(self, config, script):
        self.config, self.script, self.command_group = config, list(script), None
        self.process = Mock(exitcode=None, kill=self.die, is_alive=lambda: self.process.exitcode is None)
        self.connection = Mock(poll=self.poll, recv=lambda: self.script.pop(0))

    @property
    def request(self):
        return self.connection.send.call_args[0][0]

    def poll(self):
        if self.script[:1] == [KILL]:
            self.die()
        return bool(self.script)

    def die(self):
        self.script, self.process.exitcode = [], self.process.exitcode or -signal.SIGKILL

    def close(self):
        self.process.exitcode = self.process.exitcode or 0


def scripted_workers(monkeypatch, scripts):
    """Give each new worker the next script, on a healthy GPU. Returns the list that they are added to."""
    workers = []

    def start(config):
        workers.append(ScriptedWorker(config, scripts[len(workers)]))
        return workers[-1]

    for module in (runner, estimate):
        monkeypatch.setattr(module, "Worker", start)
        monkeypatch.setattr(module, "wait", lambda *_, **__: None)
    monkeypatch.setattr(runner.driver, "fault", lambda _: None)
    monkeypatch.setattr(runner, "why_lost", lambda *_: None)
    return workers
