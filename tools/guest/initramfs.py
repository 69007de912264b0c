"""The guest's only file system: busybox, the programs under test, and the commands to run."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from guest.errors import GuestError

# glibc opens this one by name, to end a thread.
LOADED_LATE = "libgcc_s.so.1"


def build_initramfs(scratch: Path, programs: Iterable[Path], commands: Sequence[str]) -> Path:
    root = scratch / "root"
    for folder in ("bin", "commands", "dev", "proc", "sys", "tmp"):
        (root / folder).mkdir(parents=True)
    busybox = shutil.which("busybox")
    if not busybox:
        raise GuestError("busybox is missing: run tools/setup test")
    for program in (Path(busybox), *programs):
        _add_program(root, program)
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    for index, command in enumerate(commands):
        (root / "commands" / f"{index:04}").write_text(command + "\n")

    archive = scratch / "initramfs.cpio"
    names = "\0".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    subprocess.run(["cpio", "--quiet", "-0", "-o", "-H", "newc", "-R", "0:0", "-F", archive],
                   input=names.encode(), cwd=root, check=True)
    return archive


def _add_program(root: Path, program: Path) -> None:
    if not program.is_file():
        raise GuestError(f"{program} is not a file")
    shutil.copy(program, root / "bin")
    for library in _libraries(program):
        copy = root / library.relative_to("/")
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)


def _libraries(program: Path) -> list[Path]:
    # ldd fails on a static program or a data file, and those need no library.
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    needed = [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]
    late = {path.with_name(LOADED_LATE) for path in needed}
    return needed + [path for path in late if path.exists()]
