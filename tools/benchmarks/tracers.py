"""Tools that take a stack for each wait. Each follows one PID for the length of a `with` block."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from harness.process import Process
from harness.profiler import Profiler

Tracer = Callable[[int], AbstractContextManager[None]]

# Time for a tool to finish starting, so that only its steady cost is measured.
SETTLE_SECONDS = 0.5


@contextmanager
def bpfprof_offcpu(pid: int) -> Iterator[None]:
    with Profiler("offcpu", "--verbose", "-p", pid) as profiler:
        profiler.await_attached()
        time.sleep(SETTLE_SECONDS)
        yield
        profiler.stop()


@contextmanager
def offcputime(pid: int) -> Iterator[None]:
    with _peer(["/usr/sbin/offcputime", "-p", pid], attached_by="bpf_link"):
        yield


@contextmanager
def perf(pid: int) -> Iterator[None]:
    """The context-switches event fires where sched_switch does, and needs no tracefs."""
    with tempfile.TemporaryDirectory() as folder:
        with _peer(["perf", "record", "-e", "context-switches", "-c", 1, "-g", "-p", pid,
                    "--no-buildid", "--no-buildid-cache", "--no-bpf-event",
                    "-o", Path(folder, "perf.data")], attached_by="perf_event"):
            yield


@contextmanager
def _peer(command: Sequence[object], attached_by: str) -> Iterator[None]:
    """Peers do not say when they are attached, but the kinds of their descriptors do."""
    with Process(command) as peer:
        peer.wait_for(lambda: _has_descriptor(peer.pid, attached_by), "it attached")
        time.sleep(SETTLE_SECONDS)
        yield
        if peer.status is not None:
            raise RuntimeError(f"{peer.command} ended while it was measured:\n{peer.stderr}")
        peer.signal(signal.SIGINT)
        peer.wait()


def _has_descriptor(pid: int, kind: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return any(kind in os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir())
    return False


TRACERS: dict[str, Tracer] = {
    "bpfprof offcpu": bpfprof_offcpu,
    "offcputime": offcputime,
    "perf record -g": perf,
}
