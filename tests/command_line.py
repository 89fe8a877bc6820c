"""Running the command line inside the test's process."""

import json
from dataclasses import dataclass

import pytest

from plainnet.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def plainnet(capsys, tmp_path, monkeypatch):
    """A function that runs one command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Result(ending.value.code or 0, *capsys.readouterr())

    return run
