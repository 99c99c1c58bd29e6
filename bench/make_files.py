"""make_files.py FOLDER SET...: writes the files that the benchmarks read.

Large tensors repeat a pool of random values, from a different start each, so that writing them
takes little time and memory.
"""

import argparse
import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import gguf
import numpy as np
import torch

Shapes = dict[str, tuple[int, ...]]
POOL = 256 * 65521
DTYPES = {torch.bfloat16: "BF16", torch.float16: "F16", torch.float32: "F32"}


def model(layers: int) -> Shapes:
    """Sixteen layers are 990 million values."""
    parts = {"norm": (4096,), "q": (4096, 4096), "up": (11008, 4096)}
    return {f"l.{i}.{name}": shape for i in range(layers) for name, shape in parts.items()}


def base_and_tuned() -> dict[str, torch.Tensor]:
    base = torch.randn(POOL, generator=torch.Generator().manual_seed(0)) * 0.02
    return {"a": base, "b": base + torch.randn(POOL) * 2e-4}


def write_repeating(file: BinaryIO, pool: memoryview, start: int, size: int) -> None:
    while size > 0:
        size -= file.write(pool[start : start + size])
        start = 0


def save(path: Path, shapes: Shapes, pool: torch.Tensor, stagger: int = 4099) -> None:
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + math.prod(shape) * pool.itemsize
        header[name] = {"dtype": DTYPES[pool.dtype], "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    raw = memoryview(pool.view(torch.uint8).numpy())
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for i, shape in enumerate(shapes.values()):
            start = i * stagger % POOL * pool.itemsize
            write_repeating(file, raw, start, math.prod(shape) * pool.itemsize)


def save_pair(
    folder: Path, suffix: str, shapes: Shapes, dtype: torch.dtype = torch.bfloat16
) -> None:
    for stem, pool in base_and_tuned().items():
        save(folder / f"{stem}{suffix}.safetensors", shapes, pool.to(dtype))


def random_blocks(kind: gguf.GGMLQuantizationType, count: int) -> np.ndarray:
    offsets = {"Q4_K": (0, 2), "Q6_K": (208,), "Q8_0": (0,)}[kind.name]
    random = np.random.default_rng(0)
    blocks = random.integers(256, size=(count, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    for offset in offsets:
        scales = random.uniform(1e-4, 2e-4, (count, 1)).astype(np.float16)
        blocks[:, offset : offset + 2] = scales.view(np.uint8)
    return blocks


def save_gguf(
    path: Path,
    tensors: dict[str, tuple[gguf.GGMLQuantizationType, np.ndarray]],
    architecture: str = "llama",
    heads: int = 1,
) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_head_count(heads)
    for name, (kind, rows) in tensors.items():
        writer.add_tensor(name, rows, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make_main(folder: Path) -> None:
    save_pair(folder, "", model(16))
    shutil.copy(folder / "a.safetensors", folder / "a_copy.safetensors")
    tensors: dict[str, tuple[gguf.GGMLQuantizationType, np.ndarray]] = {}
    for name in ("Q4_K", "Q6_K", "Q8_0"):
        kind = gguf.GGMLQuantizationType[name]
        rows = random_blocks(kind, 11008 * 4096 // gguf.GGML_QUANT_SIZES[kind][0]).reshape(
            11008, -1
        )
        tensors |= {f"blk.{i}.{name}": (kind, rows) for i in range(18)}
    save_gguf(folder / "q.gguf", tensors)


def make_quantised(folder: Path) -> None:
    kind = gguf.GGMLQuantizationType.Q4_K
    blocks = random_blocks(kind, POOL // 256)
    values = torch.from_numpy(gguf.dequantize(blocks, kind)).flatten()
    shapes: Shapes = {f"l.{i}.up": (11008, 4096) for i in range(22)}
    rows = np.resize(blocks, (11008, 16 * blocks.shape[1]))
    save_gguf(folder / "q4_k.gguf", dict.fromkeys(shapes, (kind, rows)))
    source = values + torch.randn(POOL) * values.std() * 0.05
    save(folder / "q4_k_source.safetensors", shapes, source.bfloat16(), stagger=0)


def make_optimizer(folder: Path) -> None:
    before = base_and_tuned()["a"]
    after = torch.nn.Parameter(before.clone())
    after.grad = torch.randn(POOL) * 1e-3
    torch.optim.AdamW([after], lr=1e-3, weight_decay=0.01).step()
    pools = {"before": before, "grads": after.grad, "after": after.detach()}
    for stem, pool in (pools | {"before_bf16": before.bfloat16()}).items():
        save(folder / f"{stem}.safetensors", model(8), pool)
    save(folder / "square.safetensors", {"w": (4096, 4096)}, before)


def make_logits(folder: Path) -> None:
    for stem, values in base_and_tuned().items():
        for suffix, dtype in (("", torch.float32), ("_bf16", torch.bfloat16)):
            path = folder / f"{stem}_logits{suffix}.safetensors"
            save(path, {"logits": (2048, 151936)}, (150 * values).to(dtype))


def make_shards(folder: Path) -> None:
    for stem, values in base_and_tuned().items():
        shards, pool = folder / f"{stem}_shards", values.bfloat16()
        shards.mkdir(exist_ok=True)
        homes = {f"l.{i}": f"model-{i + 1:05}-of-00200.safetensors" for i in range(200)}
        for name, home in homes.items():
            save(shards / home, {name: (1200, 4096)}, pool)
        (shards / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


SETS: dict[str, Callable[[Path], None]] = {
    "main": make_main,
    "quantised": make_quantised,
    "optimizer": make_optimizer,
    "f16": lambda folder: save_pair(folder, "_f16", model(16), torch.float16),
    "many": lambda folder: save_pair(
        folder, "_many", {f"l.{i}.w": (80, 128) for i in range(10**5)}
    ),
    "logits": make_logits,
    "shards": make_shards,
    "one": lambda folder: save_pair(folder, "_one", {"w": (2**19 + 1, 4096)}),
    "20gb": lambda folder: save(
        folder / "a_20gb.safetensors", model(160), base_and_tuned()["a"].bfloat16()
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="+", choices=SETS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for chosen in arguments.sets:
        SETS[chosen](arguments.folder)
