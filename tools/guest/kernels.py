"""Debian 12's cloud kernels: downloaded once, unpacked into a cache, and never installed."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from guest.architectures import Architecture
from guest.errors import GuestError

METAPACKAGES = {"6.1": "linux-image-cloud", "6.12": "linux-image-6.12-cloud"}
VERSIONS = tuple(METAPACKAGES)
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def kernel_image(version: str, architecture: Architecture) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bpfprof"
    image = cache / f"vmlinuz-{version}-{architecture.name}"
    if not image.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _download(version, architecture, Path(scratch)).rename(image)
    return image


def _download(version: str, architecture: Architecture, scratch: Path) -> Path:
    apt = _private_apt(architecture, scratch)
    _run(["apt-get", *apt, "update"], scratch)
    metapackage = f"{METAPACKAGES[version]}-{architecture.name}"
    depends = _run(["apt-cache", *apt, "search", "--full", "-n", f"^{metapackage}$"], scratch)
    package = re.search(rf"^Depends: (linux-image-{re.escape(version)}\.\S+)", depends, re.M)
    if not package:
        raise GuestError(
            f"this host's package sources have no {metapackage} of Linux {version}: "
            "set DEBIAN_MIRROR to the URL of a Debian mirror")
    _run(["apt-get", *apt, "download", package[1]], scratch)
    _run(["dpkg-deb", "--extract", str(next(scratch.glob("*.deb"))), "files"], scratch)
    return next(scratch.glob("files/boot/vmlinuz-*"))


def _private_apt(architecture: Architecture, scratch: Path) -> list[str]:
    """Options that give apt a state of its own, so that the host's is neither used nor changed."""
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {
        "APT::Architecture": architecture.name,
        "APT::Architectures": architecture.name,
        "Acquire::Languages": "none",
        "Dir::Cache": str(scratch),
        "Dir::State::Lists": str(scratch / "lists"),
        "Dir::State::status": os.devnull,
    }
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        sources = scratch / "sources.list"
        sources.write_text(f"deb [signed-by={KEYRING}] {mirror} bookworm main\n")
        settings |= {"Dir::Etc::SourceList": str(sources), "Dir::Etc::SourceParts": "-"}
    return [f"-o{name}={value}" for name, value in settings.items()]


def _run(command: list[str], directory: Path) -> str:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if done.returncode:
        raise GuestError(f"cannot fetch a kernel: {command[0]} said:\n{done.stderr}")
    return done.stdout
