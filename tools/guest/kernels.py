"""Debian 12's kernels."""

import re
from pathlib import Path

from guest.architectures import Architecture
from guest.errors import GuestError
from guest.packages import PrivateApt, cached

METAPACKAGES = {
    "6.1": "linux-image-cloud-{}",
    "6.12": "linux-image-6.12-cloud-{}",
    "6.12-16k": "linux-image-6.12-{}-16k",  # pages of 16 KiB, on arm64 alone
}
KERNELS = tuple(METAPACKAGES)


def version_of(kernel: str) -> str:
    return kernel.partition("-")[0]


def kernel_image(kernel: str, architecture: Architecture) -> Path:
    def fetch(apt: PrivateApt) -> Path:
        metapackage = METAPACKAGES[kernel].format(architecture.name)
        package = re.search(rf"^Depends: (linux-image-{re.escape(version_of(kernel))}\.\S+)",
                            apt.describe(metapackage), re.M)
        if not package:
            raise GuestError(
                f"this host's package sources have no {metapackage} of Linux {kernel}: "
                "set DEBIAN_MIRROR to the URL of a Debian mirror")
        return next(apt.unpack([package[1]], with_dependencies=False).glob("boot/vmlinuz-*"))

    return cached(f"vmlinuz-{kernel}", architecture, fetch)
