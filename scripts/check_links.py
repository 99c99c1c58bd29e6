#!/usr/bin/env python3
"""Fails if a link between the pages, or a page that a source file names, leads nowhere."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.M | re.S)
LINK = re.compile(r"\]\((?!\w+://)([^)#\s]*)(?:#([^)\s]+))?\)")
PAGE = re.compile(r"\bdocs/[\w/-]+\.md\b")


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def dead_ends_in(file: Path) -> Iterator[str]:
    if file.suffix != ".md":
        named = PAGE.findall(file.read_text(encoding="utf-8"))
        yield from (page for page in named if not (ROOT / page).exists())
        return
    for link in LINK.finditer(prose_of(file)):
        target = file.parent / link[1] if link[1] else file
        if not target.exists() or (link[2] and link[2] not in anchors_of(target)):
            yield link[0][2:-1]


def main() -> None:
    listing = ["git", "ls-files", "*.md", "*.h", "*.cc", "*.py"]
    files = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    if dead := [
        f"{file}: {end} is not there" for file in files for end in dead_ends_in(ROOT / file)
    ]:
        sys.exit("\n".join(dead))


if __name__ == "__main__":
    main()
