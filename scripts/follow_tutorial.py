#!/usr/bin/env python3
"""Follows docs/getting-started.md in one shell, with a scratch folder as the home folder.

An `sh` block is run. A `cpp` or `cmake` block is saved under the name that the sentence before it
ends with. A `console` block is one command, and then lines that it must print.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"(?:`(?P<file>\S+)`:\n\n)?^```(?P<kind>\w+)\n(?P<text>.*?)^```", re.M | re.S)


def shell_of(block: re.Match[str]) -> str:
    if block["kind"] == "sh":
        return block["text"]
    if block["kind"] != "console":
        return f"printf %s {shlex.quote(block['text'])} >{shlex.quote(block['file'])}"
    command, *lines = block["text"].splitlines()
    steps = [f"output=$({command.removeprefix('$ ')} 2>&1) || true", 'echo "$output"']
    for line in map(shlex.quote, (line for line in lines if line != "...")):
        steps.append(f'grep -qF -- {line} <<<"$output" || {{ echo Not printed: {line}; exit 1; }}')
    return "\n".join(steps)


def main() -> None:
    blocks = list(BLOCK.finditer((ROOT / "docs/getting-started.md").read_text(encoding="utf-8")))
    if not any(block["kind"] == "console" for block in blocks):
        sys.exit("The tutorial shows no output to check.")
    script = "\n".join(map(shell_of, blocks))
    with tempfile.TemporaryDirectory() as home:
        shell = subprocess.run(["bash", "-euc", script], cwd=ROOT, env=os.environ | {"HOME": home})
    sys.exit(shell.returncode)


if __name__ == "__main__":
    main()
