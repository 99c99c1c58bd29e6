"""Writes tests/data/safetensors and tests/data/gguf with the formats' own writers.

Needs torch, safetensors, huggingface_hub, ml_dtypes and gguf, and llama-gguf-split on the PATH.
Beside some files, NAME.expected.json records each tensor as the writer's library reads it.
"""

import json
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import numpy.typing as npt
import torch
from huggingface_hub import save_torch_state_dict
from safetensors import safe_open
from safetensors.torch import save_file

DATA = Path(__file__).resolve().parents[1]
Array = npt.NDArray[Any]
Record = dict[str, Any]
Type = gguf.GGMLQuantizationType

BYTE_FLOATS = [
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
]
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


def record(dtype: str, shape: list[int], values: Array) -> Record:
    return {"dtype": dtype, "shape": shape, "values": values.astype(np.float64).ravel().tolist()}


def write_expected(path: Path, records: dict[str, Record]) -> None:
    lines = [f"{json.dumps(name)}: {json.dumps(records[name])}" for name in sorted(records)]
    path.with_suffix(".expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def values_of(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.float4_e2m1fn_x2:
        pairs = tensor.view(torch.uint8).numpy()
        return np.stack([pairs & 15, pairs >> 4], axis=-1).view(ml_dtypes.float4_e2m1fn)
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().numpy()


def save_recorded(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    save_file(tensors, path, metadata={"format": "pt"})
    with safe_open(path, "pt") as file:
        slices = {name: file.get_slice(name) for name in tensors}
        records = {
            name: record(entry.get_dtype(), entry.get_shape(), values_of(tensors[name]))
            for name, entry in slices.items()
        }
    write_expected(path, records)


def torch_dtypes() -> dict[str, torch.Tensor]:
    """Every code of the narrow floats, and the extremes of the other types."""
    codes = torch.arange(256, dtype=torch.uint8).reshape(4, 64)
    tensors = [codes.clone().view(dtype) for dtype in [*BYTE_FLOATS, torch.float4_e2m1fn_x2]]
    for dtype in FLOATS:
        info = torch.finfo(dtype)
        edges = [info.min, info.max, info.tiny / 4, -0.0, torch.inf, torch.nan]
        tensors.append(torch.tensor([edges, torch.randn(6).tolist()], dtype=dtype))
    for dtype in INTEGERS:
        limits = torch.iinfo(dtype)
        tensors.append(torch.tensor([limits.min, limits.max, 0, 1, 100], dtype=dtype))
    tensors += [torch.tensor([True, False, True]), torch.randn(2, 3, dtype=torch.complex64)]
    return {str(tensor.dtype).removeprefix("torch."): tensor for tensor in tensors}


def write_six_bit_floats(path: Path) -> None:
    """No library writes these: ml_dtypes gives the values, packed here from the lowest bit up."""
    codes = np.arange(64, dtype=np.uint8)
    bits = np.unpackbits(codes[:, None], axis=1, count=6, bitorder="little")
    packed = np.packbits(bits, bitorder="little").tobytes()
    kinds = {"F6_E2M3": ml_dtypes.float6_e2m3fn, "F6_E3M2": ml_dtypes.float6_e3m2fn}
    header = {
        name: {"dtype": name, "shape": [2, 32], "data_offsets": [48 * i, 48 * (i + 1)]}
        for i, name in enumerate(kinds)
    }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + packed * 2)
    with safe_open(path, "np") as file:
        assert sorted(file.keys()) == sorted(kinds)
    write_expected(path, {n: record(n, [2, 32], codes.view(kind)) for n, kind in kinds.items()})


def write_safetensors(folder: Path, layers: dict[str, torch.Tensor]) -> None:
    save_recorded(folder / "dtypes.safetensors", torch_dtypes())
    write_six_bit_floats(folder / "six_bit.safetensors")
    odd = {
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(3, 0),
        "": torch.ones(1),
        'слой.重み "\\/\n': torch.randn(1, 2, 1, 3).half(),
    }
    save_recorded(folder / "odd.safetensors", odd)
    save_recorded(folder / "layers.safetensors", layers)
    shared = torch.arange(10.0)
    tied = {"embed": shared, "head": shared, "mask": torch.ones(16, dtype=torch.bool)}
    torch.save(tied, folder / "tied.bin")
    for name, safe in (("sharded", True), ("sharded_bin", False)):
        (folder / name).mkdir()
        save_torch_state_dict(layers, folder / name, max_shard_size=512, safe_serialization=safe)


def save_gguf(
    path: Path,
    tensors: dict[str, tuple[Array, Type | None]],
    add_keys: Callable[[gguf.GGUFWriter], None] = lambda _: None,
    order: gguf.GGUFEndian = gguf.GGUFEndian.LITTLE,
) -> None:
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
    add_keys(writer)
    for name, (array, kind) in tensors.items():
        # The writer may swap bytes in place.
        writer.add_tensor(name, array.copy(), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_every_kind_of_key(writer: gguf.GGUFWriter) -> None:
    for bits in (8, 16, 32, 64):
        getattr(writer, f"add_uint{bits}")(f"test.u{bits}", 2**bits - 2)
        getattr(writer, f"add_int{bits}")(f"test.i{bits}", 1 - 2 ** (bits - 1))
    writer.add_float32("test.f32", 0.15625)
    writer.add_float64("test.f64", 0.1)
    writer.add_bool("test.bool", True)
    writer.add_token_list(["<s>", "größe", "层"])
    writer.add_token_scores([0.5, -1.0, 2.0])


def add_nested_array(writer: gguf.GGUFWriter) -> None:
    """gguf writes this, and libggml refuses it."""
    writer.add_array("test.nested", [[1, 2], [3]])


def random_blocks(kind: Type, scale_offsets: list[int], rng: np.random.Generator) -> Array:
    """Two blocks of random quants, for the types that gguf cannot quantise to."""
    blocks = rng.integers(0, 256, (2, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    for offset in scale_offsets:
        blocks[:, offset : offset + 2] = rng.normal(size=(2, 1)).astype(np.float16).view(np.uint8)
    return blocks


def write_quantised(folder: Path, rng: np.random.Generator) -> None:
    """Each type that gguf's byte order converter takes, before and after it has run."""
    weights = rng.normal(size=(2, 64)).astype(np.float32)
    kinds = (Type.BF16, Type.Q4_0, Type.Q8_0, Type.MXFP4)
    blocks = {kind: gguf.quantize(weights, kind) for kind in kinds}
    blocks[Type.Q4_K] = random_blocks(Type.Q4_K, [0, 2], rng)
    blocks[Type.Q6_K] = random_blocks(Type.Q6_K, [208], rng)
    little, big = folder / "quantised.gguf", folder / "quantised_big_endian.gguf"
    save_gguf(little, {kind.name: (array, kind) for kind, array in blocks.items()})
    values = {kind.name: gguf.dequantize(array, kind) for kind, array in blocks.items()}
    write_expected(little, {name: record(name, list(v.shape), v) for name, v in values.items()})
    shutil.copy(little, big)
    converter = [sys.executable, "-m", "gguf.scripts.gguf_convert_endian", str(big), "big"]
    subprocess.run(converter, input=b"YES\n", check=True, capture_output=True)


def split_gguf(*arguments: str | Path) -> None:
    subprocess.run(["llama-gguf-split", *arguments], check=True, capture_output=True)


def write_gguf(folder: Path, layers: dict[str, torch.Tensor]) -> None:
    rng = np.random.default_rng(1)
    arrays = {f"F{8 * n}": rng.normal(size=(2, 3, 5)).astype(f"f{n}") for n in (2, 4, 8)}
    arrays |= {f"I{8 * n}": rng.integers(-99, 99, 7).astype(f"i{n}") for n in (1, 2, 4, 8)}
    records = {name: record(name, list(a.shape), a) for name, a in arrays.items()}
    for name, array in {"скаляр": np.array(2.5, "f4"), "empty": np.zeros((3, 0), "f4")}.items():
        arrays[name], records[name] = array, record("F32", list(array.shape), array)
    plain: dict[str, tuple[Array, Type | None]] = {name: (a, None) for name, a in arrays.items()}
    save_gguf(folder / "plain.gguf", plain, add_every_kind_of_key)
    write_expected(folder / "plain.gguf", records)
    save_gguf(folder / "big_endian.gguf", plain, add_every_kind_of_key, gguf.GGUFEndian.BIG)
    save_gguf(folder / "aligned.gguf", plain, lambda writer: writer.add_custom_alignment(128))
    one: dict[str, tuple[Array, Type | None]] = {"w": (np.ones(8, "f4"), None)}
    for name, order in (("nested", "LITTLE"), ("nested_big_endian", "BIG")):
        save_gguf(folder / f"{name}.gguf", one, add_nested_array, gguf.GGUFEndian[order])
    write_quantised(folder, rng)

    whole = folder / "layers.gguf"
    save_gguf(whole, {name: (tensor.numpy(), None) for name, tensor in layers.items()})
    (folder / "split").mkdir()
    split_gguf("--split-max-tensors", "3", "--no-tensor-first-split", whole, folder / "split/m")
    split_gguf("--merge", folder / "split/m-00001-of-00003.gguf", folder / "merged.gguf")


def main() -> None:
    torch.manual_seed(1)
    layers = {f"layers.{i}.weight": torch.randn(4, 16) for i in range(6)}
    for name, write in (("safetensors", write_safetensors), ("gguf", write_gguf)):
        shutil.rmtree(DATA / name, ignore_errors=True)
        (DATA / name).mkdir()
        write(DATA / name, layers)


if __name__ == "__main__":
    main()
