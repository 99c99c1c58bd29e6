#!/usr/bin/env python3
"""Writes tests/data/rounding: weights, and what the real quantisers make of them.

    pip install llmcompressor && pip install --no-deps bitsandbytes mlx mlx-cpu gguf
    rounding.py LLAMA_CPP_PREFIX

The prefix holds lib/libggml-base.so.
"""

import ctypes
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import bitsandbytes.functional as bnb
import gguf
import mlx.core as mx
import numpy as np
import torch
import transformers
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier, QuantizationModifier
from llmcompressor.modifiers.transform.smoothquant import SmoothQuantModifier
from safetensors.torch import load_file, save_file

DATA = Path(__file__).resolve().parents[1] / "rounding"
GGML = ctypes.CDLL(str(Path(sys.argv[1], "lib/libggml-base.so")))
REFITTED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1"]
OTHERS = ["Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"]


def blocks_of(weight: torch.Tensor, kind: str, importance: torch.Tensor | None) -> torch.Tensor:
    number = gguf.GGMLQuantizationType[kind]
    values, size = gguf.GGML_QUANT_SIZES[number]
    blocks = torch.zeros(weight.numel() // values * size, dtype=torch.uint8)
    floats = weight.float()
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    quantise = GGML.ggml_quantize_chunk
    quantise.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
    weights = None if importance is None else importance.data_ptr()
    quantise(number, floats.data_ptr(), blocks.data_ptr(), 0, *weight.shape, weights)
    return blocks


def write_blocks() -> None:
    """One row is so small that its scales are subnormal, one is zero, and one has an outlier."""
    weight = torch.randn(16, 256) * 0.02
    weight[1] /= 50
    weight[2] = 0
    weight[3, 7] = 3
    weight = weight.bfloat16()
    importance = torch.randn(256).mul(2).exp()
    stored = {kind: blocks_of(weight, kind, None) for kind in REFITTED + OTHERS}
    stored |= {f"{kind}.imatrix": blocks_of(weight, kind, importance) for kind in REFITTED}
    save_file(stored | {"source": weight}, DATA / "blocks.safetensors")


def write(name: str, tensors: dict[str, torch.Tensor], config: dict[str, Any]) -> None:
    (DATA / name).mkdir()
    save_file(tensors, DATA / name / "model.safetensors")
    (DATA / name / "config.json").write_text(json.dumps(config) + "\n")


def write_source(folder: Path) -> dict[str, torch.Tensor]:
    config = transformers.LlamaConfig(
        vocab_size=16, hidden_size=32, intermediate_size=32, num_hidden_layers=1,
        num_attention_heads=2, tie_word_embeddings=False,
    )  # fmt: skip
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    write("source", tensors, {})
    return tensors


def compress(name: str, source: Path, recipe: list[Any], keeps_recipe: bool = False) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype="auto")
    samples = [{"input_ids": torch.randint(16, (64,))} for _ in range(4)]
    unused = transformers.ByT5Tokenizer()  # The samples are tokens already.
    loader = torch.utils.data.DataLoader(samples)
    oneshot(model=model, recipe=recipe, dataset=loader, processor=unused)
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch, save_compressed=True)
        settings = json.loads(Path(scratch, "config.json").read_text())["quantization_config"]
        write(name, load_file(f"{scratch}/model.safetensors"), {"quantization_config": settings})
        if keeps_recipe:
            shutil.copy(Path(scratch, "recipe.yaml"), DATA / name)


def write_compressed(source: Path) -> None:
    def preset(scheme: str) -> Any:
        return QuantizationModifier(targets="Linear", scheme=scheme, ignore=["lm_head"])

    weights = {"num_bits": 4, "symmetric": False, "strategy": "group", "group_size": 32}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    int4 = {"config_groups": groups, "ignore": ["lm_head"]}
    compress("int4", source, [QuantizationModifier(**int4)], keeps_recipe=True)
    compress("fp8", source, [preset("FP8_DYNAMIC")])
    compress("nvfp4", source, [preset("NVFP4A16")])
    compress("gptq", source, [GPTQModifier(actorder=None, **int4)], keeps_recipe=True)
    compress("smoothquant", source, [SmoothQuantModifier(), preset("W8A8")])


def write_others(source: dict[str, torch.Tensor]) -> None:
    nf4, mlx = dict(source), dict(source)
    for name in (name for name in source if "_proj" in name):
        nf4[name], state = bnb.quantize_4bit(
            source[name], quant_type="nf4", compress_statistics=True
        )
        nf4 |= {f"{name}.{part}": t.clone() for part, t in state.as_dict(packed=True).items()}
        weight = mx.array(source[name].float().numpy()).astype(mx.bfloat16)
        codes, *floats = mx.quantize(weight, group_size=32, bits=8)
        mlx[name] = torch.from_numpy(np.array(codes))
        for part, values in zip(("scales", "biases"), floats, strict=True):
            wide = torch.from_numpy(np.array(values.astype(mx.float32)))
            mlx[name.removesuffix("weight") + part] = wide.bfloat16()
    write("nf4", nf4, {})
    write("mlx-8", mlx, {"quantization": {"group_size": 32, "bits": 8}})


if __name__ == "__main__":
    torch.manual_seed(0)
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir()
    write_blocks()
    with tempfile.TemporaryDirectory() as folder:
        write_others(write_source(Path(folder)))
        write_compressed(Path(folder))
