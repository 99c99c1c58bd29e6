#!/usr/bin/env python3
"""Writes tests/data/quants and examples/quantised_release/data.

    quants.py LLAMA_CPP_PREFIX LLAMA_CPP_SOURCE

The prefix holds lib/libggml-base.so and bin/llama-quantize; the source tree holds the converter.
"""

import ctypes
import hashlib
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[3]
DATA = ROOT / "tests/data/quants"
EXAMPLE = ROOT / "examples/quantised_release/data"
PREFIX, SOURCE = (Path(argument) for argument in sys.argv[1:3])
GGML = ctypes.CDLL(str(PREFIX / "lib/libggml-base.so"))

# The values and the bytes of a block.
GEOMETRY = {
    "Q1_0": (128, 18), "Q2_0": (64, 18), "Q4_0": (32, 18), "Q4_1": (32, 20), "Q5_0": (32, 22),
    "Q5_1": (32, 24), "Q8_0": (32, 34), "Q8_1": (32, 36), "Q2_K": (256, 84), "Q3_K": (256, 110),
    "Q4_K": (256, 144), "Q5_K": (256, 176), "Q6_K": (256, 210), "Q8_K": (256, 292),
    "IQ1_S": (256, 50), "IQ1_M": (256, 56), "IQ2_XXS": (256, 66), "IQ2_XS": (256, 74),
    "IQ2_S": (256, 82), "IQ3_XXS": (256, 98), "IQ3_S": (256, 110), "IQ4_NL": (32, 18),
    "IQ4_XS": (256, 136), "TQ1_0": (256, 54), "TQ2_0": (256, 66), "MXFP4": (32, 17),
    "NVFP4": (64, 36),
}  # fmt: skip
VALUES_PER_TYPE = 8192
QUANTILES = [0, 0.01, 0.25, 0.5, 0.77, 0.99, 1]


def decode(kind: str, blocks: np.ndarray) -> np.ndarray:
    if kind == "Q8_1":  # libggml has no decoder for it; without its sum, it is Q8_0.
        return decode("Q8_0", np.delete(blocks, [2, 3], axis=1))
    if kind == "Q2_0":  # Newer than the packaged libggml.
        codes = (blocks[:, 2:, None] >> np.array([0, 2, 4, 6]) & 3).reshape(len(blocks), -1)
        return (codes - 1).astype(np.float32) * blocks[:, :2].copy().view(np.float16)
    blocks = np.ascontiguousarray(blocks)
    values: np.ndarray = np.zeros(len(blocks) * GEOMETRY[kind][0], np.float32)
    decoder = getattr(GGML, "dequantize_row_" + kind.lower().replace("_k", "_K"))
    decoder.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    decoder(blocks.ctypes.data, values.ctypes.data, values.size)
    return values


def scale_figures(patterns: np.ndarray, exponents: np.ndarray, count: int) -> dict[str, Any]:
    finite = patterns[np.isfinite(patterns)].astype(np.float64)
    logs = np.log10(finite[finite > 0])
    low, high = np.floor(logs.min()), np.ceil(logs.max())
    return {
        "nonfinite": patterns.size - finite.size,
        "zeros": int((finite == 0).sum()),
        "negative": int((finite < 0).sum()),
        "quantiles": list(zip(QUANTILES, np.quantile(finite, QUANTILES), strict=True)),
        "range": [low, high],
        "histogram": np.histogram(logs, bins=20, range=(low, high))[0].tolist(),
        "exponent_shares": (np.bincount(exponents, minlength=count) / patterns.size).tolist(),
    }


def write_blocks() -> None:
    """Random bytes reach every code, and scales of every kind: no quantiser would."""
    rng = np.random.default_rng(5)
    blocks = {
        kind: rng.integers(0, 256, (VALUES_PER_TYPE // values, size), dtype=np.uint8)
        for kind, (values, size) in GEOMETRY.items()
    }
    blocks["MXFP4"][:, 0] = np.arange(256)
    blocks["NVFP4"][:, :4] = np.arange(512).reshape(-1, 4) % 256
    halves = blocks["Q8_0"].view(np.uint16)[:, 0]
    halves[:5] = [0, 0x8000, 0x7C00, 0xFC00, 1]
    singles = blocks["Q8_K"].view(np.uint32)[:, 0]
    singles[:5] = [0, 0x80000000, 0x7F800000, 0xFFC00000, 1]
    singles[5:20] = 0x3A000000 + rng.integers(0, 0x20000, 15)  # Neighbours in their top halves.

    digests = {}
    for kind, raw in blocks.items():
        values = decode(kind, raw)
        digests[kind] = hashlib.sha256(np.where(np.isnan(values), 1, values).tobytes()).hexdigest()
    scales = {
        "Q8_0": scale_figures(halves.view(np.float16), halves >> 10 & 31, 32),
        "Q8_K": scale_figures(singles.view(np.float32), singles >> 23 & 255, 256),
    }
    save_file(blocks, DATA / "blocks.safetensors")
    expected = {"sha256_with_nan_as_one": digests, "scales": scales}
    (DATA / "expected.json").write_text(json.dumps(expected) + "\n")


def convert(
    config: Any, folder: Path, gguf_path: Path, file_type: str, with_config: bool = False
) -> None:
    """Saves a random model, and runs llama.cpp's converter on it, without a vocabulary."""
    conversion, gguf = importlib.import_module("conversion"), importlib.import_module("gguf")
    torch.manual_seed(5)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        torch.nn.init.normal_(parameter, mean=float(is_gain), std=0.05)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        model.to(torch.bfloat16).save_pretrained(scratch)
        converter = conversion.get_model_class(type(model).__name__)
        converter.set_vocab = converter._set_vocab_none
        converter(
            Path(scratch), gguf.LlamaFileType[file_type], gguf_path, model_name="tiny"
        ).write()
        for name in ["model.safetensors", "config.json"] if with_config else ["model.safetensors"]:
            (folder / name).write_bytes(Path(scratch, name).read_bytes())


def decoder_config(kind: str, **overrides: Any) -> Any:
    sizes = {
        "vocab_size": 8, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1,
        "num_attention_heads": 4, "num_key_value_heads": 2,
    }  # fmt: skip
    return transformers.AutoConfig.for_model(kind, **(sizes | overrides))


def write_architectures() -> None:
    rope = {
        "rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0,
        "high_freq_factor": 4.0, "original_max_position_embeddings": 512,
    }  # fmt: skip
    configs = {
        "llama": decoder_config("llama", attention_bias=True, head_dim=16, rope_parameters=rope),
        "mixtral": decoder_config("mixtral", num_local_experts=2),
        "qwen2": decoder_config("qwen2", tie_word_embeddings=True),
        "qwen3": decoder_config("qwen3", head_dim=8),
        "gpt2": transformers.AutoConfig.for_model(
            "gpt2", vocab_size=8, n_embd=32, n_layer=1, n_head=4, n_positions=8, n_ctx=8, n_inner=64
        ),
    }
    for name, config in configs.items():
        convert(config, DATA / name, DATA / name / "Q8_0.gguf", "MOSTLY_Q8_0")


def write_example() -> None:
    config = decoder_config(
        "llama", vocab_size=32, hidden_size=64, intermediate_size=64, num_hidden_layers=2
    )
    with tempfile.TemporaryDirectory() as scratch:
        unquantised = Path(scratch, "model.gguf")
        convert(config, EXAMPLE / "source", unquantised, "MOSTLY_BF16", with_config=True)
        command = [PREFIX / "bin/llama-quantize", unquantised, EXAMPLE / "model.gguf", "Q4_0", "1"]
        subprocess.run([str(word) for word in command], check=True, capture_output=True)


if __name__ == "__main__":
    sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]
    DATA.mkdir(exist_ok=True)
    with np.errstate(invalid="ignore"):
        write_blocks()
    write_architectures()
    write_example()
