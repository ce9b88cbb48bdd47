"""A closed terminal ends a run once, and leaves its tidying alone."""

import subprocess
import sys

import pytest

COUNTING = """import asyncio, signal, sys
from remit.cli.signals import on_ending

async def main():
    on_ending(lambda: print("end"))
    for name in sys.argv[1:]:
        signal.raise_signal(signal.Signals[name])
        await asyncio.sleep(0.01)

asyncio.run(main())"""


def endings(signals, under=()):
    command = [*under, sys.executable, "-c", COUNTING, *signals.split()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("end")


@pytest.mark.parametrize("signals", ["SIGHUP SIGHUP", "SIGTERM SIGHUP"])
def test_a_hang_up_does_not_repeat_an_ending(signals):
    assert endings(signals) == 1


def test_nohup_is_obeyed():
    assert endings("SIGHUP", under=["nohup"]) == 0
