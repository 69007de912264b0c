"""The programs that `make` has built."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
BPFPROF = BUILD / "bpfprof"
WORKLOADS = BUILD / "workloads"


def built_programs() -> list[Path]:
    paths = (BPFPROF, *sorted(WORKLOADS.glob("*")))
    return [path for path in paths if path.is_file() and os.access(path, os.X_OK)]
