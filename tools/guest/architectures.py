"""What differs between the machines that can be emulated."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    name: str  # as Debian spells it
    qemu: tuple[str, ...]
    console: str


AMD64 = Architecture("amd64", ("qemu-system-x86_64", "-cpu", "qemu64"), "ttyS0")
