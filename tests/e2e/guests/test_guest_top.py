"""`top` with no target, on a machine of its own."""

import json

import pytest


@pytest.mark.only_on("6.12-amd64")
@pytest.mark.script("""
    background spinners 1 100000
    background sleepers
    launch top -b -n 4 -f json
""")
def test_batches_of_the_whole_host(run):
    lines = [json.loads(line) for line in run.output.splitlines()]
    assert len(lines) == 4
    processes = {row["name"]: row for row in lines[-1]["processes"]}
    assert processes["kthreadd"]["idle"] and processes["sleepers"]["idle"]
    assert not processes["spinners"]["idle"]
    assert processes["sleepers"]["main_wait_function"] in ("sleep_throughout", "wait_across_end")
    assert any(row["name"] == "spinner-0" and row["hottest_function"]
               for line in lines for row in line["threads"])
