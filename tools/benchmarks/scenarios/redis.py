"""Start-up, memory and whole stacks on redis under redis-benchmark"""

import time
from dataclasses import dataclass
from functools import partial

from benchmarks.memory import bpf_map_bytes, peak_resident_bytes
from benchmarks.rounds import Settings, alternate
from benchmarks.table import spread, table
from harness.outputs import Stacks
from harness.profiler import Profiler
from harness.servers import redis_under_load

COMMANDS = {f"bpfprof {command}": command for command in ("cpu", "offcpu", "wall")}
HEADER = ("tool", "ms until profiling", "peak resident MB", "BPF maps MB", "% of time whole")


@dataclass(frozen=True)
class Figures:
    start_ms: float
    resident_mb: float
    maps_mb: float
    whole_percent: float


def run(settings: Settings) -> str:
    with redis_under_load() as pid:
        results = alternate(COMMANDS, partial(_profile, pid, settings.seconds), settings)
    return table(HEADER, [
        (name, spread(run.start_ms for run in runs), spread((run.resident_mb for run in runs), 1),
         spread((run.maps_mb for run in runs), 1), spread((run.whole_percent for run in runs), 2))
        for name, runs in results.items()])


def _profile(pid: int, seconds: float, command: str) -> Figures:
    with Profiler(command, "--verbose", "-p", pid, "-f", "folded") as profiler:
        profiler.await_attached()
        time.sleep(seconds)
        resident, maps = peak_resident_bytes(profiler.pid), bpf_map_bytes(profiler.pid)
        stacks = Stacks.parse(profiler.stop().stdout)
        return Figures((profiler.attached_ns - profiler.started_ns) / 1e6, resident / 1e6,
                       maps / 1e6, 100 * stacks.whole_share)
