"""What each tracer adds to a context switch of tests/workloads/pingpong.c."""

import statistics

from benchmarks.rounds import Settings, alternate
from benchmarks.table import spread, table
from benchmarks.tracers import TRACERS, Tracer
from harness.workload import Workload

REFERENCE = "offcputime"


def compare_tracers(settings: Settings, traced_pid: int | None = None) -> str:
    """The tracers follow `traced_pid`, or else the ping-pong itself."""
    with Workload("pingpong", round(settings.seconds * 1000)) as pingpong:
        pingpong.await_span("ready")
        bare: list[float] = []

        def added_ns(tracer: Tracer) -> float:
            bare.append(_ns_per_switch(pingpong))
            with tracer(traced_pid or pingpong.pid):
                return _ns_per_switch(pingpong) - bare[-1]

        added = alternate(TRACERS, added_ns, settings)

    reference = statistics.median(added[REFERENCE])
    rows = [(name, spread(values),
             f"{statistics.median(values) / reference:.3f}" if reference > 0 else "-")
            for name, values in added.items()]
    return (table(("tool", "added ns per switch", f"over {REFERENCE}'s"), rows)
            + f"\n\nWith no tool, a switch takes {spread(bare)} ns.")


def _ns_per_switch(pingpong: Workload) -> float:
    earlier = pingpong.spans.get("ping")
    pingpong.go()
    pingpong.wait_for(lambda: pingpong.spans.get("ping") != earlier, "it finished a round",
                      poll_seconds=0.1)
    ping = pingpong.spans["ping"]
    # The two threads take turns, so the other one is switched out as often as this one.
    return ping.wall_ns / (2 * (ping.voluntary_switches + ping.involuntary_switches))
