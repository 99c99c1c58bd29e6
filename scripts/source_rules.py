#!/usr/bin/env python3
"""Fails if an include runs against the order of the layers, or the product uses long double."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself, the folders before it, and the public headers.
LAYERS = [
    "src/text",
    "src/io",
    "src/dtypes",
    "src/tensor",
    "src/formats",
    "src/models",
    "src/measure",
    "src/diagnosis",
    "src/checks",
    "src/evidence",
]
FRONT_ENDS = ["matchers", "fixtures", "src/torch", "src/cli"]
RANKS = (
    {"include": -1}
    | {folder: rank for rank, folder in enumerate(LAYERS)}
    | dict.fromkeys(FRONT_ENDS, len(LAYERS))
)
PRODUCT = ["include", "src", "matchers", "fixtures"]

COMMENT_OR_TEXT = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
LONG_DOUBLE = re.compile(
    r"\blong\s+double\b|\bdouble\s+long\b|\b(?:\d+\.\d*|[\d.]+e[-+]?\d+|0x[\da-f.]+p[-+]?\d+)[lL]\b"
)


def folder_of(path: Path, root: Path) -> str:
    parts = path.relative_to(root).parts
    return "/".join(parts[: 2 if parts[0] == "src" else 1])


def included_file(name: str, source: Path, root: Path) -> Path | None:
    """Finds it as the compiler would. None for a header from outside the project."""
    for start in [source.parent, *(root / folder for folder in PRODUCT)]:
        path = (start / name).resolve()
        if path.is_file() and path.is_relative_to(root):
            return path
    return None


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def breaches_in(source: Path, root: Path) -> Iterator[tuple[int, str]]:
    own = folder_of(source, root)
    if own not in RANKS:
        yield 1, f"{own} is not a layer; give it a place in scripts/source_rules.py"
        return
    text = source.read_text(encoding="utf-8-sig")
    for match in INCLUDE.finditer(text):
        if path := included_file(match[1], source, root):
            other = folder_of(path, root)
            if other not in RANKS or RANKS[other] > RANKS[own]:
                yield line_of(match), f"{own} must not include {path.relative_to(root)}"
    code = COMMENT_OR_TEXT.sub(lambda match: " " + "\n" * match[0].count("\n"), text)
    for match in LONG_DOUBLE.finditer(code):
        yield line_of(match), "long double is no wider than double on some machines"


def breaches(root: Path) -> list[str]:
    sources = [path for folder in PRODUCT for path in (root / folder).rglob("*")]
    return [
        f"{source.relative_to(root)}:{line}: {problem}"
        for source in sorted(sources)
        if source.is_file() and not source.name.startswith(".") and source.suffix != ".txt"
        for line, problem in breaches_in(source, root)
    ]


def main() -> None:
    if found := breaches(Path(__file__).resolve().parents[1]):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
