"""Fixtures that run commands in a copy of the files written by release 0.2.0."""

import json
import shutil
from pathlib import Path

import pytest

from mammoview.cli import main

RELEASE_DIRECTORY = Path(__file__).parent / "release_0_2_0"


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    """Return a copy of the release's files, set as the working, data and configuration directories."""
    directory = shutil.copytree(RELEASE_DIRECTORY, tmp_path / "user")
    monkeypatch.chdir(directory)
    for kind in ("data", "config"):
        path = str(directory / kind / "mammoview")
        monkeypatch.setattr(f"platformdirs.PlatformDirs.user_{kind}_dir", path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return directory


@pytest.fixture
def run_command(capsys):
    """Return a function that runs a command line, asserts exit status 0 and returns standard output."""

    def run(command_line):
        capsys.readouterr()
        exit_status = main(command_line.split())
        output = capsys.readouterr()
        assert exit_status == 0, output.err
        return output.out

    return run


@pytest.fixture
def run_json_command(run_command):
    """Return a function that runs a command line and parses each output line as JSON."""
    return lambda command_line: [json.loads(line) for line in run_command(command_line).splitlines()]
