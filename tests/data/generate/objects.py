"""Writes tests/data/objects: what clang compiles, and the sections that llvm-size finds in it."""

import gzip
import json
import subprocess
from collections import Counter
from pathlib import Path

OUT = Path(__file__).resolve().parents[1] / "objects"

SOURCE = b"""
float scratch[100000] = {0};
int calls = 1;
static const float weights[4] = {1, 2, 3, 4};
float scale(int i) { return weights[i] * scratch[i] * calls++; }
__attribute__((weak)) int version(void) { return 3; }
"""

TARGETS = {
    "elf_x86_64.o": ["--target=x86_64-linux-gnu"],
    "elf_arm64.o": ["--target=aarch64-linux-gnu"],
    "elf_s390x.o": ["--target=s390x-linux-gnu"],
    "elf_repeated_names.o": [
        "--target=x86_64-linux-gnu",
        "-ffunction-sections",
        "-fno-unique-section-names",
    ],
    "macho_x86_64.o": ["--target=x86_64-apple-macos11"],
    "macho_arm64.o": ["--target=arm64-apple-macos11"],
}
UNSUPPORTED = {
    "elf_32bit.o": ["--target=i386-linux-gnu"],
    "macho_32bit.o": ["--target=i386-apple-macos10.13"],
}
LIBRARY = ["-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro"]


def compile_to(name: str, flags: list[str]) -> None:
    command = ["clang", "-O1", "-fno-ident", *flags, "-x", "c", "-", "-o", str(OUT / name)]
    subprocess.run(command, input=SOURCE, check=True)


def section_sizes(name: str) -> Counter[str]:
    listing = subprocess.check_output(["llvm-size", "-A", OUT / name], text=True)
    sizes: Counter[str] = Counter()
    for fields in map(str.split, listing.splitlines()[2:]):
        if len(fields) == 3:
            sizes[fields[0]] += int(fields[1])
    return sizes


def main() -> None:
    OUT.mkdir(exist_ok=True)
    for name, flags in (TARGETS | UNSUPPORTED).items():
        compile_to(name, ["-c", *flags])
    compile_to("elf_library.so", LIBRARY)
    sizes = {name: section_sizes(name) for name in [*TARGETS, "elf_library.so"]}
    (OUT / "sections.json").write_text(json.dumps(sizes, indent=1) + "\n")
    packed = gzip.compress((OUT / "macho_arm64.o").read_bytes(), mtime=0)
    (OUT / "macho_arm64.o.gz").write_bytes(packed)
    (OUT / "zeros_8MiB.gz").write_bytes(gzip.compress(bytes(8 << 20), mtime=0))


if __name__ == "__main__":
    main()
