"""conversions.py FOLDER: writes BF16 models, and Q4_K GGUFs of them that libggml quantised.

GGML_LIBRARY names libggml-base.so. Matrices of one shape are all alike, so this takes little time.
"""

import ctypes
import functools
import os
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
from make_files import save_gguf
from safetensors.torch import save_file

Q4_K = gguf.GGMLQuantizationType.Q4_K


@functools.cache
def matrix(rows: int, columns: int) -> torch.Tensor:
    return (
        0.02 * torch.randn(rows, columns, generator=torch.Generator().manual_seed(0))
    ).bfloat16()


def quantised(values: torch.Tensor) -> np.ndarray:
    rows, columns = values.shape
    floats = values.float().contiguous()
    blocks = np.empty(gguf.quant_shape_to_byte_shape((rows, columns), Q4_K), np.uint8)
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    quantise = ctypes.CDLL(os.environ["GGML_LIBRARY"]).quantize_q4_K
    quantise.argtypes = [pointer, pointer, count, count, pointer]
    quantise(floats.data_ptr(), blocks.ctypes.data, rows, columns, None)
    return blocks


def write_llama(folder: Path) -> None:
    """A Llama of a billion weights, whose q and k rows are permuted as the converter does."""
    source = {"model.embed_tokens.weight": matrix(32000, 2048)}
    source["lm_head.weight"] = matrix(32000, 2048).clone()
    shapes = {f"self_attn.{part}_proj": (2048, 2048) for part in "qkvo"}
    shapes |= {"mlp.gate_proj": (5632, 2048), "mlp.up_proj": (5632, 2048)}
    for module, shape in (shapes | {"mlp.down_proj": (2048, 5632)}).items():
        source |= {f"model.layers.{i}.{module}.weight": matrix(*shape).clone() for i in range(17)}
    blocks = {shape: quantised(matrix(*shape)) for shape in {t.shape for t in source.values()}}
    names, stored = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 17), {}
    for name, tensor in source.items():
        rows = blocks[tensor.shape]
        if "q_proj" in name or "k_proj" in name:
            rows = rows.reshape(32, 2, 32, -1).swapaxes(1, 2).reshape(rows.shape)
        stored[names.get_name(name, (".weight",))] = (Q4_K, rows)
    save_gguf(folder / "llama.gguf", stored, heads=32)
    save_file(source, folder / "llama_source.safetensors")


def write_experts(folder: Path) -> None:
    """Four layers of 52 experts, stacked in the GGUF and apart in the source."""
    source, stacks = {}, {}
    for part, shape in {"gate": (768, 2048), "up": (768, 2048), "down": (2048, 768)}.items():
        stack = np.stack(52 * [quantised(matrix(*shape))])
        for layer in range(4):
            stacks[f"blk.{layer}.ffn_{part}_exps.weight"] = (Q4_K, stack)
            for expert in range(52):
                name = f"model.layers.{layer}.mlp.experts.{expert}.{part}_proj.weight"
                source[name] = matrix(*shape).clone()
    save_gguf(folder / "experts.gguf", stacks, "qwen3moe")
    save_file(source, folder / "experts_source.safetensors")


def write_transposed_experts(folder: Path) -> None:
    """Llama 4's source has each expert transposed, and its gate and up matrices side by side."""
    one = matrix(2048, 2560)
    stack = np.stack(16 * [quantised(one)])
    source, stacks = {}, {}
    for layer in range(4):
        experts = f"model.layers.{layer}.feed_forward.experts"
        source[f"{experts}.gate_up_proj"] = torch.cat([one, one]).T.repeat(16, 1, 1)
        source[f"{experts}.down_proj"] = one.T.repeat(16, 1, 1)
        for part in ("gate", "up", "down"):
            stacks[f"blk.{layer}.ffn_{part}_exps.weight"] = (Q4_K, stack)
    save_gguf(folder / "transposed_experts.gguf", stacks, "llama4")
    save_file(source, folder / "transposed_experts_source.safetensors")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for write in (write_llama, write_experts, write_transposed_experts):
        write(Path(sys.argv[1]))
