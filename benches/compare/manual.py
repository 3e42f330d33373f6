"""Puts figures into the tables of the manual, which chooses its rows and columns and so shows no target."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import row

PAGE = Path("docs/performance.md")


def cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")[1:-1]]


def rows(lines: list[str]) -> Iterator[tuple[int, tuple[str, str], dict[str, str]]]:
    """Each row of each table: its line, what it is known by, and its cells by column."""
    names: list[str] = []
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True)):
        if following.startswith("| ---"):
            names = cells(line)
        elif line.startswith("|") and not line.startswith("| ---"):
            yield number, (names[0], cells(line)[0].split(": ")[0]), dict(zip(names, cells(line), strict=True))


def update(measured: Iterable[str]) -> None:
    page, lines = PAGE.read_text().splitlines(), list(measured)
    new = {key: figures for _, key, figures in rows(lines)}
    for number, key, old in rows(page):
        page[number] = row(*(re.sub(r", [≤≥].*", "", new.get(key, old).get(name, old[name])) for name in old))
    for line in lines:
        if line.startswith("Measured on"):
            page = [line if old.startswith("Measured on") else old for old in page]
    PAGE.write_text("\n".join(page) + "\n")
