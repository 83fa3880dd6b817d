"""The manual's examples. Those of the README and the tutorial are run in order, in an empty folder.

A block whose first line is a comment with a file's name, such as `# study.yaml`, is saved as that file. A
command must exit 0, or as its comment says ("exits 1"). One whose comment says "on a GPU" or "downloads" is
not run, and nor is one that installs or starts a container.
"""

import os
import re
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from repro.cli.app import app
from tests.docs.pages import PAGES, blocks_of, commands_in, comment_of, name_of
from tests.support import CHECKOUT

README, TUTORIAL = CHECKOUT / "README.md", CHECKOUT / "docs" / "tutorial.md"
PROGRAMS = {"repro", "python", "mkdir", "cp", "cat", "echo", "ls"}
NEEDS_MORE = re.compile(r"\bon a GPU|\bdownloads\b", re.IGNORECASE)
SAVED_AS = re.compile(r"(?:#|--) ([\w/-]+\.\w+)\n")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_command_shown_exists_with_its_options(page):
    commands, unknown = typer.main.get_command(app).commands, []
    for text in (text for language, text in blocks_of(page) if language == "sh"):
        for _, (program, *words) in commands_in(text):
            if Path(program).name != "repro" or words[0].startswith("-"):
                continue
            if words[0] not in commands:
                unknown.append(words[0])
                continue
            known = {"--help"} | {
                name for p in commands[words[0]].params for name in (*p.opts, *p.secondary_opts)
            }
            own = takewhile(lambda word: word not in ("--", "|", "&&", ";"), words)
            unknown += [
                word for word in own if re.match(r"--\w", word) and word.partition("=")[0] not in known
            ]
    assert unknown == []


def statuses_of(command, words):
    if stated := re.search(r"\bexits (\d)", comment_of(command)):
        return {int(stated[1])}
    # A paper's failed claim, or a cell that nobody has trained, is a finding and no fault of the example.
    on_a_paper = words[:2] == ["repro", "audit"] or (
        words[:2] == ["repro", "verify"] and "--published" in words
    )
    return {0, 1, 3} if on_a_paper else {0}


@pytest.mark.parametrize("page", [README, pytest.param(TUTORIAL, marks=pytest.mark.slow)], ids=name_of)
def test_a_reader_can_follow_the_page(page, tmp_path, monkeypatch):
    for name in ("spec", "examples"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REPRO_ARTIFACTS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # An example that would download fails instead: no client knows this kind of proxy.
    for name, value in {"http_proxy": "none://none", "https_proxy": "none://none", "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    names, ran = {"__name__": "__main__"}, 0
    for language, text in blocks_of(page):
        if saved := SAVED_AS.match(text):
            Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(saved[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, name_of(page), "exec"), names)
        elif language == "sh":
            for command, words in commands_in(text):
                if words[0] == "cd":
                    monkeypatch.chdir(words[1])
                elif words[0] in PROGRAMS and not NEEDS_MORE.search(comment_of(command)):
                    done = subprocess.run(
                        ["bash", "-c", command], capture_output=True, text=True, timeout=600
                    )
                    output = f"{command}\n{done.stdout}{done.stderr}"
                    assert done.returncode in statuses_of(command, words) and "Traceback" not in output, (
                        output
                    )
                    ran += 1
    assert ran


def test_the_readmes_study_is_the_tutorials():
    readme, tutorial = (
        [YAML(typ="safe").load(text) for language, text in blocks_of(page) if language == "yaml"]
        for page in (README, TUTORIAL)
    )
    assert len(readme) == 1 and readme == tutorial
