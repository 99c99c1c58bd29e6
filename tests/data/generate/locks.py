"""Writes tests/data/locks and examples/release_gate/data.

The locks come from a NumPy implementation of the format in docs/internals/lock-format.md, which
shares no code with the library. Those in tests/data/locks stand for the locks that users
have committed: if the library stops agreeing with them, mend the library.
"""

import base64
import hashlib
import json
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parents[3]
BLOCK = 256
GROUP = 8192
DTYPE_NAMES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.complex64: "C64",
    torch.int64: "I64",
    torch.bool: "BOOL",
}

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]


@dataclass
class Stored:
    dtype: str
    shape: list[int]
    data: bytes
    values: Doubles


def split_mix(n: int) -> int:
    z = n * 0x9E3779B97F4A7C15 % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def block_hash(block: int) -> tuple[NDArray[np.bool_], int]:
    """Which of the block's values are negated, and its rotation."""
    outputs = [split_mix(5 * block + i) for i in range(1, 6)]
    words = np.array([half for z in outputs[:4] for half in (z % 2**32, z >> 32)])
    j = np.arange(BLOCK)
    return (words[j % 8] >> (31 - j // 8)) & 1 == 1, outputs[4] >> 56


def group_sums(values: Floats, first_block: int) -> tuple[Floats, float]:
    padded = np.pad(values, (0, -len(values) % BLOCK))
    slots = np.zeros(2 * BLOCK, np.float32)
    for block, x in enumerate(padded.reshape(-1, BLOCK), first_block):
        negated, rotation = block_hash(block)
        slots[rotation : rotation + BLOCK] += np.where(negated, -x, x)
    squares = np.zeros(32, np.float32)
    for x in padded.reshape(-1, 32):
        squares += x * x
    total = 0.0
    for square in squares:
        total += float(square)
    return slots[:BLOCK] + slots[BLOCK:], total


def sketch(values: Doubles) -> tuple[float, int, Floats]:
    """The norm, its exponent and the buckets."""
    groups = []
    for first in range(0, len(values), GROUP):
        x = values[first : first + GROUP]
        finite = np.where(np.isfinite(x), x, 0)
        if not finite.any():
            continue
        e = 0
        buckets, squares = group_sums(x.astype(np.float32), first // BLOCK)
        if not 2.0**-80 <= squares < math.inf:
            e = math.frexp(np.abs(finite).max())[1] - 1
            buckets, squares = group_sums(np.ldexp(finite, -e).astype(np.float32), first // BLOCK)
        groups.append((e, buckets, squares))
    if not groups:
        return 0.0, 0, np.zeros(BLOCK, np.float32)

    unit = max(e for e, _, _ in groups)  # Doubles in this unit act as if their range had no limit.
    all_buckets, all_squares = np.zeros(BLOCK), 0.0
    for e, buckets, squares in groups:
        all_buckets += np.ldexp(buckets.astype(np.float64), e - unit)
        all_squares += math.ldexp(squares, 2 * (e - unit))
    norm = math.sqrt(all_squares)
    scaled = (all_buckets / norm).astype(np.float32) + np.float32(0)
    fraction, power = math.frexp(norm)
    exponent = unit + power - 1
    if -1022 <= exponent <= 1023:
        return math.ldexp(norm, unit), 0, scaled
    return 2 * fraction, exponent, scaled


def entry(name: str, tensor: Stored, version: int) -> str:
    with np.errstate(all="ignore"):
        norm, exponent, buckets = sketch(tensor.values)
    nonfinite = int((~np.isfinite(tensor.values)).sum())
    digest = hashlib.sha256(tensor.data).hexdigest()
    dimensions = "".join(f"{dimension}," for dimension in tensor.shape)
    (norm_bits,) = struct.unpack("<Q", struct.pack("<d", norm))
    checked = [name, tensor.dtype, dimensions, digest, norm_bits, exponent, nonfinite]
    raw = buckets.astype("<f4").tobytes()
    fields = {
        "name": json.dumps(name),
        "dtype": json.dumps(tensor.dtype),
        "shape": json.dumps(tensor.shape, separators=(",", ":")),
        "sha256": json.dumps(digest),
        "norm": np.format_float_scientific(norm, trim="-"),
        "exponent": exponent or None,
        "nonfinite": nonfinite or None,
        "crc32": zlib.crc32("".join(f"{field}\n" for field in checked).encode() + raw),
        "sketch": json.dumps(base64.b64encode(raw).decode()),
    }
    if version == 2:
        fields = {key: fields[key] for key in ("name", "dtype", "shape", "sha256")}
        fields["crc32"] = zlib.crc32("".join(f"{field}\n" for field in checked[:4]).encode())
    return "{" + ", ".join(f'"{k}": {v}' for k, v in fields.items() if v is not None) + "}"


def write_lock(path: Path, tensors: dict[str, Stored], version: int = 1) -> None:
    names = sorted(tensors, key=str.encode)
    entries = ",\n".join(entry(name, tensors[name], version) for name in names)
    header = f'"format": "ckptest-lock", "version": {version}, "count": {len(tensors)}'
    path.write_text(f'{{{header}, "tensors": [\n{entries}\n]}}\n')


def stored(tensor: torch.Tensor) -> Stored:
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    data = real.flatten().view(torch.uint8).numpy().tobytes() if real.numel() else b""
    values = real.flatten().double().numpy()
    return Stored(DTYPE_NAMES[tensor.dtype], list(tensor.shape), data, values)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def awkward_tensors() -> dict[str, torch.Tensor]:
    nonfinite = torch.randn(9000).half()
    nonfinite[[3, 700, 8999]] = torch.tensor([torch.nan, torch.inf, -torch.inf]).half()
    ranges = torch.tensor([1e-30, 1, 0, 1e30, 1e-41]).repeat_interleave(GROUP)[: 4 * GROUP + 300]
    return {
        "bf16": (torch.randn(70, 300) * 0.02).bfloat16(),
        "bool": torch.rand(40) < 0.5,
        "complex": torch.randn(3, 50, dtype=torch.complex64),
        "empty": torch.zeros(0, 4),
        "f32": torch.randn(8200),
        "f64": torch.randn(300, dtype=torch.float64),
        "f64.huge": torch.rand(300, dtype=torch.float64) * 1.7e308,
        "f64.tiny": torch.randn(300, dtype=torch.float64) * 1e-315,
        "f8": torch.randn(16, 32).to(torch.float8_e4m3fn),
        "i64": torch.randint(-(2**62), 2**62, (100,)),
        "nonfinite": nonfinite,
        'odd "name"\n\u00e9\U0001f512': torch.tensor(-2.5),
        "ranges": (torch.randn(len(ranges)) * ranges).bfloat16(),
        "zeros": torch.zeros(3, 5),
    }


def every_version(folder: Path) -> None:
    plain = awkward_tensors()
    save_file(plain, folder / "weights.safetensors")
    tensors = {name: stored(tensor) for name, tensor in plain.items()}

    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quantize(torch.randn(70, 160).numpy(), kind)
    writer = gguf.GGUFWriter(folder / "weights.gguf", "none")
    writer.add_tensor("q4_0", blocks, raw_dtype=kind)
    finish(writer)
    values = gguf.dequantize(blocks, kind).astype(np.float64).ravel()
    tensors["q4_0"] = Stored("Q4_0", [70, 160], blocks.tobytes(), values)

    # Long enough to be read in many pieces. The test computes it too, so it need not be stored.
    tensors["long"] = stored((torch.arange(2_500_001) * 7919 % 10007 - 5003).float() / 3)
    write_lock(folder / "v1.lock.json", tensors)
    write_lock(folder / "v2.lock.json", tensors, version=2)


def release(folder: Path) -> None:
    """A tiny Llama, its Q8_0 conversion and its lock."""
    width, hidden, heads, layers, vocabulary = 32, 96, 2, 2, 64
    layer_parts = {
        "input_layernorm": ("attn_norm", (width,)),
        "post_attention_layernorm": ("ffn_norm", (width,)),
        "self_attn.q_proj": ("attn_q", (width, width)),
        "self_attn.k_proj": ("attn_k", (width, width)),
        "self_attn.v_proj": ("attn_v", (width, width)),
        "self_attn.o_proj": ("attn_output", (width, width)),
        "mlp.gate_proj": ("ffn_gate", (hidden, width)),
        "mlp.up_proj": ("ffn_up", (hidden, width)),
        "mlp.down_proj": ("ffn_down", (width, hidden)),
    }
    parts = {
        "model.embed_tokens": ("token_embd", (vocabulary, width)),
        "model.norm": ("output_norm", (width,)),
        "lm_head": ("output", (vocabulary, width)),
    } | {
        f"model.layers.{i}.{name}": (f"blk.{i}.{short}", shape)
        for i in range(layers)
        for name, (short, shape) in layer_parts.items()
    }

    writer = gguf.GGUFWriter(folder / "model.Q8_0.gguf", "llama")
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_head_count(heads)
    writer.add_head_count_kv(heads)
    weights = {}
    for name, (short, shape) in parts.items():
        weight = (torch.randn(shape) * 0.02 + (len(shape) == 1)).bfloat16()
        weights[f"{name}.weight"] = weight
        values = weight.float().numpy()
        if short.endswith(("attn_q", "attn_k")):
            values = values.reshape(heads, 2, -1, width).swapaxes(1, 2).reshape(shape)
        kind = gguf.GGMLQuantizationType["F32" if len(shape) == 1 else "Q8_0"]
        writer.add_tensor(f"{short}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    finish(writer)
    save_file(weights, folder / "model.safetensors")
    write_lock(folder / "model.lock.json", {name: stored(w) for name, w in weights.items()})


def main() -> None:
    for write, folder in (
        (every_version, "tests/data/locks"),
        (release, "examples/release_gate/data"),
    ):
        torch.manual_seed(0)
        (ROOT / folder).mkdir(parents=True, exist_ok=True)
        write(ROOT / folder)


if __name__ == "__main__":
    main()
