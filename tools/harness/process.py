"""Child processes that cannot outlive their user, hang it, or block on a full pipe."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import IO, Self

TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.005


def wait_until(condition: Callable[[], object], what: str,
               poll_seconds: float = POLL_SECONDS) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(poll_seconds)


def _scratch_file() -> IO[bytes]:
    # Appending keeps the lines of several writers whole.
    return tempfile.TemporaryFile("a+b")


def _contents(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Process:
    """Starts at once. Leaving a `with` block kills it, and the rest of its process group."""

    def __init__(self, command: Sequence[object], *, user: str | None = None,
                 interactive: bool = False) -> None:
        self.command = [str(word) for word in command]
        self._stdout, self._stderr = _scratch_file(), _scratch_file()
        self.started_ns = time.monotonic_ns()
        self._child = subprocess.Popen(
            self.command, stdin=subprocess.PIPE if interactive else subprocess.DEVNULL,
            stdout=self._stdout, stderr=self._stderr, bufsize=0, start_new_session=True,
            user=user, cwd="/" if user else None)
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Until it is reaped, which happens only here, no other group can be given its number.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()
        for file in (self._child.stdin, self._stdout, self._stderr):
            if file:
                file.close()

    @property
    def stdout(self) -> str:
        return _contents(self._stdout)

    @property
    def stderr(self) -> str:
        return _contents(self._stderr)

    @property
    def status(self) -> int | None:
        """None while it runs, and minus the signal's number if one killed it."""
        ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def send(self, data: bytes) -> None:
        assert self._child.stdin, "the process is not interactive"
        self._child.stdin.write(data)

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def wait_for(self, condition: Callable[[], object], what: str,
                 poll_seconds: float = POLL_SECONDS) -> None:
        """Like wait_until, but fails as soon as the process has ended without it."""
        wait_until(lambda: condition() or self.status is not None, f"{what} from {self.command}",
                   poll_seconds)
        if self.status is not None and not condition():
            raise RuntimeError(f"{self.command} ended with status {self.status} before {what}:\n"
                               f"{self.stderr[-4000:]}")

    def wait(self) -> Self:
        wait_until(lambda: self.status is not None, f"the end of {self.command}")
        return self

    def succeed(self) -> Self:
        if self.wait().status != 0:
            raise RuntimeError(f"{self.command} ended with status {self.status}:\n"
                               f"{self.stderr[-4000:]}")
        return self


def run(command: Sequence[object], *, user: str | None = None) -> str:
    """The standard output of a command that must succeed."""
    with Process(command, user=user) as process:
        return process.succeed().stdout
