"""Results as Markdown."""

import statistics
from collections.abc import Iterable, Sequence


def spread(values: Iterable[float], decimals: int = 0) -> str:
    ordered = sorted(values)
    median, least, most = (f"{value:,.{decimals}f}" for value in
                           (statistics.median(ordered), ordered[0], ordered[-1]))
    return f"{median} ({least} to {most})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
