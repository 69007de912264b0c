"""A shell in a terminal of its own: keys go in, and the screen is read back."""

import os
import re
import shlex
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from harness.process import TIMEOUT_SECONDS, Process, run

POLL_SECONDS = 0.02


class Terminal:
    """Its tmux server has a private socket, and its shell works in `folder`."""

    def __init__(self, columns: int = 80, rows: int = 24) -> None:
        self._stack = ExitStack()
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        socket = self.folder / "socket"
        self._tmux = ["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", "tmux", "-S", socket,
                      "-f", "/dev/null"]
        server = self._stack.enter_context(Process([*self._tmux, "-D"]))
        server.wait_for(socket.exists, "it listened")
        self.tmux("set", "-g", "status", "off", ";", "set", "-g", "escape-time", 0, ";",
                  "new-session", "-d", "-x", columns, "-y", rows, "-c", self.folder,
                  "env", "PS1=ready> ", "dash", "-i")
        self._shell = int(self.state("pane_pid"))
        self.expect("ready>")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for job in self.jobs():
            with suppress(ProcessLookupError):
                os.killpg(job, signal.SIGKILL)
        self._stack.close()

    def tmux(self, *words: object) -> str:
        return run([*self._tmux, *words])

    def jobs(self) -> list[int]:
        """The PIDs of the shell's children."""
        with suppress(FileNotFoundError):
            children = Path(f"/proc/{self._shell}/task/{self._shell}/children").read_text()
            return [int(pid) for pid in children.split()]
        return []

    def state(self, name: str) -> str:
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys: str) -> None:
        """Keys by tmux's names for them."""
        self.tmux("send-keys", *keys)

    def type(self, text: str) -> None:
        self.tmux("send-keys", "-l", "--", text)

    def enter(self, *words: object) -> None:
        """Runs a command in the shell."""
        self.type(shlex.join(map(str, words)) + "\n")

    def resize(self, columns: int, rows: int) -> None:
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def await_screen(self, wanted: Callable[[str], object], what: str, *options: str) -> str:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not wanted(screen := self.screen(*options)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what} on this screen:\n{screen}")
            time.sleep(POLL_SECONDS)
        return screen

    def expect(self, *patterns: str) -> str:
        """Waits for one screen that has all these regular expressions, and returns it."""
        return self.await_screen(
            lambda screen: all(re.search(pattern, screen, re.M) for pattern in patterns),
            repr(patterns))
