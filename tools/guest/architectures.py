"""What differs between the machines that can be emulated."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    name: str  # as Debian spells it
    machine: str  # as uname does
    qemu_options: tuple[str, ...]
    console: str

    @property
    def triplet(self) -> str:
        return f"{self.machine}-linux-gnu"

    @property
    def is_native(self) -> bool:
        return self.machine == platform.machine()


AMD64 = Architecture("amd64", "x86_64", ("-cpu", "qemu64"), "ttyS0")
# The standard cipher for pointer authentication is very slow to emulate, and so is SVE.
ARM64 = Architecture("arm64", "aarch64", ("-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off"),
                     "ttyAMA0")
ARCHITECTURES = {architecture.name: architecture for architecture in (AMD64, ARM64)}
NATIVE = ARM64 if ARM64.is_native else AMD64
