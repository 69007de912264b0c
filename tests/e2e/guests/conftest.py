"""Tests that run on other kernels.

A test carries its shell script in `@pytest.mark.script(...)` and takes the `guest` fixture, which
is that script's result. The scripts of all selected tests share one boot of each kernel.
"""

from pathlib import Path

import pytest

from built import built_programs
from guest.kernels import VERSIONS
from guest.machine import Machine
from harness.workload import parse_spans
from measuring import Measurement

PRELUDE = Path(__file__).with_name("prelude.sh").read_text()


def script_of(test):
    return test.get_closest_marker("script").args[0]


@pytest.fixture(scope="session", params=VERSIONS)
def results_by_script(request):
    tests = [test for test in request.session.items if test.get_closest_marker("script")]
    scripts = list(dict.fromkeys(map(script_of, tests)))
    boot = Machine(request.param).run([PRELUDE + script for script in scripts], built_programs())
    print(f"Linux {boot.release}")
    assert boot.release.startswith(f"{request.param}.")
    assert "Call Trace:" not in boot.kernel_log, boot.kernel_log
    return dict(zip(scripts, boot.results))


@pytest.fixture
def guest(request, results_by_script):
    return results_by_script[script_of(request.node)]


@pytest.fixture
def run(guest):
    """For a script that prints a profile, and its workload's reports on standard error."""
    assert guest.status == 0, guest.stderr
    return Measurement(guest.stdout, parse_spans(guest.stderr))
