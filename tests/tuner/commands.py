"""The `tuner` command, run in this process."""

import shlex

from typer.testing import CliRunner

from tuner.cli import app


def command(line):
    return CliRunner().invoke(app, shlex.split(line.removeprefix("tuner ")), catch_exceptions=False)
