#!/usr/bin/env python3
"""Writes tests/data/schemes: a tiny model in each scheme, and what it dequantises to.

compressed-tensors, bitsandbytes, MLX, comfy-kitchen and AutoAWQ quantise and dequantise their own
cases. GPTQ, block FP8, ModelOpt, gpt-oss and old compressed-tensors words are done in PyTorch,
after their writers' arithmetic: those cases keep the codes from before they were packed, so no
unpacking here can share a mistake with ckptest's.

    pip install --no-deps compressed-tensors loguru bitsandbytes mlx mlx-cpu comfy-kitchen autoawq
"""

import importlib.util
import json
import shutil
from pathlib import Path
from typing import Any

import bitsandbytes.functional as bnb
import comfy_kitchen
import mlx.core as mx
import numpy as np
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.lifecycle.forward import fake_quantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]
Json = dict[str, Any]

DATA = Path(__file__).resolve().parents[1] / "schemes"
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def write(
    name: str,
    stored: Tensors,
    weight: torch.Tensor,
    settings: Json | None,
    key: str = "quantization_config",
    leaf: str = "weight",
) -> None:
    """The layer is "model.up", and has a plain norm beside it."""
    plain = {"model.norm.weight": torch.tensor([1, 0.5, 2], dtype=torch.bfloat16)}
    tensors = {f"model.up.{part}": value.contiguous() for part, value in stored.items()}
    (DATA / name).mkdir()
    save_file(tensors | plain, DATA / name / "model.safetensors")
    if settings is not None:
        (DATA / name / "config.json").write_text(json.dumps({key: settings}) + "\n")
    expected = {f"model.up.{leaf}": weight.float().contiguous()}
    save_file(expected | plain, DATA / "expected" / f"{name}.safetensors")


def gaussian(*shape: int) -> torch.Tensor:
    return torch.randn(shape) * 0.02


def positive(*shape: int) -> torch.Tensor:
    return torch.rand(shape) * 0.01 + 0.001


def pack_rows(codes: torch.Tensor, bits: int) -> torch.Tensor:
    """Each row as one little-endian integer, in I32 words."""
    size = -(-codes.shape[1] * bits // 32) * 4
    numbers = (sum(code << bits * i for i, code in enumerate(row)) for row in codes.tolist())
    data = b"".join(number.to_bytes(size, "little") for number in numbers)
    return torch.frombuffer(bytearray(data), dtype=torch.int32).reshape(len(codes), -1)


def pack_nibbles(codes: torch.Tensor) -> torch.Tensor:
    return (codes[..., 0::2] | codes[..., 1::2] << 4).to(torch.uint8)


def gptq(name: str, bits: int, version: int, shuffled: bool, group: int = 24) -> None:
    rows, columns = 32, 64
    groups = -(-columns // group)
    codes = torch.randint(2**bits, (columns, rows))
    zeros = torch.randint(2**bits, (groups, rows))
    zeros[0, 1] = 0  # In version 1, this borrows from the next field.
    scales = positive(groups, rows).half()
    index = torch.arange(columns) // group
    index = index[torch.randperm(columns)] if shuffled else index
    words = pack_rows((zeros - 1) % 8 if (version, bits) == (1, 3) else zeros, bits)
    if version == 1 and bits != 3:
        words = (words.long() - 0xFFFFFFFF // (2**bits - 1)).int()
    stored = {
        "qweight": pack_rows(codes.T, bits).T,
        "qzeros": words,
        "scales": scales,
        "g_idx": index.int(),
    }
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": shuffled}
    settings |= {"checkpoint_format": "gptq_v2"} if version == 2 else {}
    write(name, stored, ((codes - zeros[index]) * scales.float()[index]).T, settings)


def awq() -> None:
    # The package itself imports a particular transformers.
    package = Path(importlib.util.find_spec("awq").origin).parent
    spec = importlib.util.spec_from_file_location("packing", package / "utils/packing_utils.py")
    packing = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(packing)
    words, zeros = (torch.randint(-(2**31), 2**31, (n, 2)).int() for n in (64, 2))
    scales = positive(2, 16).half()
    write(
        "awq",
        {"qweight": words, "qzeros": zeros, "scales": scales},
        packing.dequantize_gemm(words, zeros, scales.float(), 4, 32).T,
        {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"},
    )


def block_fp8(name: str, leaf: str, *stack: int) -> None:
    codes = (torch.randn(*stack, 11, 40) * 50).to(torch.float8_e4m3fn)
    scales = positive(*stack, 2, 3)
    spread = scales.repeat_interleave(8, -2).repeat_interleave(16, -1)[..., :11, :40]
    settings = {"quant_method": "fp8", "weight_block_size": [8, 16]}
    stored = {leaf: codes, f"{leaf}_scale_inv": scales}
    write(name, stored, codes.float() * spread, settings, leaf=leaf)


def mxfp4(*shape: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    codes = torch.randint(16, shape)
    exponents = torch.randint(118, 124, (*shape[:-1], shape[-1] // 32))
    values = E2M1[codes] * (2.0 ** (exponents - 127)).repeat_interleave(32, -1)
    return pack_nibbles(codes), exponents.to(torch.uint8), values


def mx_experts() -> None:
    packed, exponents, values = mxfp4(2, 5, 64)
    stored = {"proj_blocks": packed.reshape(2, 5, 2, 16), "proj_scales": exponents}
    write("gpt-oss", stored, values.transpose(1, 2), {"quant_method": "mxfp4"}, leaf="proj")
    packed, exponents, values = mxfp4(5, 64)
    stored = {"weight": packed.view(torch.int8), "scale": exponents.view(torch.float8_e8m0fnu)}
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128], "expert_dtype": "fp4"}
    write("fp4-expert", stored, values, settings)


def modelopt() -> None:
    codes, overall = torch.randint(16, (5, 48)), torch.tensor(1e-4)
    scales = (torch.rand(5, 3) * 400).to(torch.float8_e4m3fn)
    stored = {"weight": pack_nibbles(codes), "weight_scale": scales, "weight_scale_2": overall}
    values = E2M1[codes] * (scales.float() * overall).repeat_interleave(16, -1)
    stored["input_scale"] = torch.tensor(0.5)
    write("modelopt-nvfp4", stored, values, {"quant_method": "modelopt", "quant_algo": "NVFP4"})


def groups_settings(kind: str, weights: Json, version: str) -> Json:
    group = {"targets": ["Linear"], "weights": weights}
    return {
        "quant_method": "compressed-tensors",
        "format": kind,
        "config_groups": {"group_0": group},
        "version": version,
    }


def compressed(name: str, kind: str, **weights: Any) -> None:
    weight, args = gaussian(11, 64), QuantizationArgs(**weights)
    grouped = weight.reshape(11, -1, args.group_size or 64)
    state = {"weight": weight}
    overall = None
    if args.strategy == "tensor_group":
        overall = state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    scales, zeros = calculate_qparams(grouped.amin(-1), grouped.amax(-1), args, overall)
    state |= {"weight_scale": scales, "weight_zero_point": zeros}
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    stored = BaseCompressor.get_value_from_registry(kind).compress(state, scheme)
    values = fake_quantize(weight, scales, zeros, args, global_scale=overall)
    described = json.loads(args.model_dump_json(exclude_none=True))
    write(name, stored, values, groups_settings(kind, described, "0.21.0"))


def compressed_old() -> None:
    """Version 0.14 puts ten 3-bit values in a word, and may order the groups by activation."""
    codes, scales = torch.randint(8, (5, 64)), positive(5, 2).bfloat16()
    index = (torch.arange(64) // 32)[torch.randperm(64)]
    stored = {
        "weight_packed": torch.cat([pack_rows(ten, 3) for ten in codes.split(10, 1)], 1),
        "weight_scale": scales,
        "weight_shape": torch.tensor([5, 64]),
        "weight_g_idx": index.int(),
    }
    weights = {"num_bits": 3, "strategy": "group", "group_size": 32, "actorder": "group"}
    settings = groups_settings("pack-quantized", weights, "0.14.0.1")
    write("compressed-old-int3", stored, (codes - 4) * scales.float()[:, index], settings)


def bitsandbytes(name: str, kind: str, shape: tuple[int, int], **options: Any) -> None:
    packed, state = bnb.quantize_4bit(gaussian(*shape), quant_type=kind, **options)
    stored = {f"weight.{part}": value for part, value in state.as_dict(packed=True).items()}
    write(name, stored | {"weight": packed}, bnb.dequantize_4bit(packed, state), None)


def bitsandbytes_int8() -> None:
    codes, largest, _ = bnb.int8_vectorwise_quant(gaussian(5, 19).half())
    stored = {"weight": codes, "SCB": largest, "weight_format": torch.tensor(0, dtype=torch.uint8)}
    write("bnb-int8", stored, bnb.int8_vectorwise_dequant(codes, largest), None)


def mlx(name: str, mode: str, bits: int, group: int, *stack: int) -> None:
    settings = {"group_size": group, "bits": bits, "mode": mode}
    parts = mx.quantize(mx.array(gaussian(*stack, 3, 128).numpy()), **settings)
    values = mx.dequantize(*parts, **settings, dtype=mx.float32)
    tensors = (torch.from_numpy(np.array(part)) for part in parts)
    stored = dict(zip(("weight", "scales", "biases"), tensors, strict=False))
    write(name, stored, torch.from_numpy(np.array(values)), settings, "quantization")


def comfy() -> None:
    def marker(kind: str) -> torch.Tensor:
        return torch.frombuffer(bytearray(json.dumps({"format": kind}), "utf8"), dtype=torch.uint8)

    weight, overall = gaussian(48, 80).bfloat16(), torch.tensor(3e-5)
    packed, scales = comfy_kitchen.quantize_nvfp4(weight, overall)
    stored = {"weight": packed, "weight_scale": scales, "weight_scale_2": overall}
    values = comfy_kitchen.dequantize_nvfp4(packed, overall, scales, torch.float32)
    write("comfy-nvfp4", stored | {"comfy_quant": marker("nvfp4")}, values, None)
    codes = comfy_kitchen.quantize_per_tensor_fp8(gaussian(5, 19), overall, torch.float8_e5m2)
    stored = {"weight": codes, "weight_scale": overall, "comfy_quant": marker("float8_e5m2")}
    values = comfy_kitchen.dequantize_per_tensor_fp8(codes, overall, torch.float32)
    write("comfy-e5m2", stored, values, None)


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(DATA, ignore_errors=True)
    (DATA / "expected").mkdir(parents=True)
    gptq("gptq-4", 4, version=1, shuffled=False)
    gptq("gptq-3-shuffled", 3, version=1, shuffled=True)
    gptq("gptq-2", 2, version=1, shuffled=False)
    gptq("gptq-8-v2-shuffled", 8, version=2, shuffled=True)
    awq()
    block_fp8("fp8-blocks", "weight")
    block_fp8("fp8-experts", "proj", 3)
    mx_experts()
    modelopt()
    compressed("compressed-int4", "pack-quantized", num_bits=4, group_size=32, symmetric=False)
    compressed("compressed-int5", "pack-quantized", num_bits=5, strategy="channel")
    compressed("compressed-int8", "int-quantized", strategy="channel", symmetric=False)
    compressed("compressed-fp8", "float-quantized", type="float", strategy="channel")
    fp4 = {"num_bits": 4, "type": "float"}
    nvfp4 = {"strategy": "tensor_group", "group_size": 16, "scale_dtype": torch.float8_e4m3fn}
    compressed("compressed-nvfp4", "nvfp4-pack-quantized", **fp4, **nvfp4)
    mx_groups = {"group_size": 32, "scale_dtype": torch.uint8}
    compressed("compressed-mxfp4", "mxfp4-pack-quantized", **fp4, **mx_groups)
    compressed_old()
    bitsandbytes("bnb-nf4", "nf4", (7, 23))
    bitsandbytes("bnb-fp4-nested", "fp4", (9, 64), compress_statistics=True)
    bitsandbytes("bnb-nf4-as-bf16", "nf4", (32, 64), quant_storage=torch.bfloat16)
    bitsandbytes_int8()
    for bits, group in ((2, 32), (3, 64), (6, 128), (8, 32)):
        mlx(f"mlx-{bits}", "affine", bits, group)
    mlx("mlx-4-experts", "affine", 4, 64, 2)
    mlx("mlx-mxfp4", "mxfp4", 4, 32)
    mlx("mlx-mxfp8", "mxfp8", 8, 32)
    mlx("mlx-nvfp4", "nvfp4", 4, 16)
    comfy()


if __name__ == "__main__":
    main()
