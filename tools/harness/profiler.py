"""Running bpfprof."""

import signal
import time
from collections.abc import Sequence
from typing import Self

from built import BPFPROF
from harness.process import Process

ATTACHED = "bpfprof: profiling\n"


class Profiler(Process):
    def __init__(self, *arguments: object, wrapper: Sequence[object] = ()) -> None:
        super().__init__([*wrapper, BPFPROF, *arguments])
        self.attached_ns = 0

    def await_attached(self) -> Self:
        """Needs --verbose among the arguments."""
        self.wait_for(lambda: ATTACHED in self.stderr, "it was profiling")
        self.attached_ns = time.monotonic_ns()
        return self

    def stop(self) -> Self:
        """As Ctrl-C does."""
        self.signal(signal.SIGINT)
        return self.succeed()
