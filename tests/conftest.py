import json

import pytest
from support.common import WATERMELONS

import boxscore as bs
from boxscore.cli import main


@pytest.fixture
def watermelons():
    return bs.evaluate(*WATERMELONS)


@pytest.fixture
def command(capsys):
    """Run `boxscore evaluate`, and return its exit status and what it printed."""

    def run(*arguments):
        status = main(["evaluate", *map(str, arguments)])
        out, error = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments and not status else out + error

    return run
