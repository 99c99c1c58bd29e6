#!/usr/bin/env python3
"""Writes tests/data/diagnosis and tests/data/faults.

    diagnosis.py LLAMA_CPP_PREFIX

The prefix holds lib/libggml-base.so.
"""

import ctypes
import shutil
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file

DATA = Path(__file__).resolve().parents[1]
GGML = ctypes.CDLL(str(Path(sys.argv[1]) / "lib/libggml-base.so"))
Q4_K_VALUES, Q4_K_BYTES = 256, 144


def q4_k(weights: torch.Tensor) -> np.ndarray:
    values = np.ascontiguousarray(weights, np.float32)
    blocks = np.zeros((*values.shape[:-1], values.shape[-1] // Q4_K_VALUES * Q4_K_BYTES), np.uint8)
    GGML.quantize_row_q4_K_ref.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    GGML.quantize_row_q4_K_ref(values.ctypes.data, blocks.ctypes.data, values.size)
    return blocks


def write_gguf(path: Path, tensors: dict[str, np.ndarray]) -> None:
    """Arrays of bytes are Q4_K blocks."""
    writer = gguf.GGUFWriter(path, "llama")
    for name, array in tensors.items():
        kind = gguf.GGMLQuantizationType.Q4_K if array.dtype == np.uint8 else None
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def spliced(weights: torch.Tensor, first: int, values: torch.Tensor) -> torch.Tensor:
    flat = weights.flatten().clone()
    flat[first : first + len(values)] = values
    return flat.reshape(weights.shape)


def write_causes(folder: Path) -> None:
    reference = (torch.randn(48, 256) * 0.02).half()
    w = reference.float()
    parts = w.reshape(2, 24, 256).split([16, 4, 4], dim=1)
    faulty = {
        "transposed": w.T.reshape(w.shape),
        "rope-permuted": w.reshape(3, 2, 8, 256).transpose(1, 2).reshape(w.shape),
        "rows-regrouped": torch.cat([part.reshape(-1, 256) for part in parts]),
        "scaled": w * 8,
        "shifted": w - 0.03,
        "zeroed": spliced(w, 1001, torch.zeros(2500)),
        "local-damage.huge": spliced(w, 5000, torch.randn(18) * 100),
        "local-damage.ordinary": spliced(w, 5000, torch.randn(700) * 0.02),
        "unknown.plain": w,
        "unknown.tuned": w + torch.randn_like(w) * 0.005,
    }
    tensors = {name: q4_k(weights) for name, weights in faulty.items()}
    write_gguf(folder / "q4_k.gguf", {"reference": reference.numpy(), **tensors})


def write_damaged_ggufs(folder: Path) -> None:
    experts = q4_k(torch.randn(8, 4, 256) * 0.02)
    experts[[2, 3, 5, 6], 1, :2] = np.array([np.nan], np.float16).view(np.uint8)
    write_gguf(folder / "nan_experts.gguf", {"blk.0.ffn_down_exps.weight": experts})

    path = folder / "overlap.gguf"
    write_gguf(path, {name: torch.randn(32).numpy() for name in ("first", "second")})
    content = bytearray(path.read_bytes())
    # After the name come the rank, the one dimension, the type and then the offset.
    struct.pack_into("<Q", content, content.index(b"second") + 6 + 4 + 8 + 4, 64)
    path.write_bytes(content)


def write_pytorch_files(folder: Path) -> None:
    torch.save(torch.nn.Linear(3, 2).state_dict(), folder / "state_dict.pt")
    storage = torch.arange(12.0).reshape(3, 4)
    torch.save({"transposed": storage.T, "offset": storage[1:, 2:]}, folder / "views.pt")
    dcp.save({"weight": torch.randn(4, 4)}, checkpoint_id=folder / "unfinished", no_dist=True)
    (folder / "unfinished/.metadata").unlink()  # It is the last file that a save writes.


def write_resumed_step(folder: Path) -> None:
    """The third step of AdamW, with its state and without it."""

    def step(optimizer: torch.optim.Optimizer, gradient: torch.Tensor) -> None:
        optimizer.param_groups[0]["params"][0].grad = gradient
        optimizer.step()

    gradients = torch.randn(3, 8, 8)
    weight = torch.randn(8, 8)
    adamw = torch.optim.AdamW([weight], lr=0.01, weight_decay=0)
    step(adamw, gradients[0])
    step(adamw, gradients[1])
    saved = {name: adamw.state[weight][name].clone() for name in ("exp_avg", "exp_avg_sq")}
    saved |= {"before": weight.clone(), "gradient": gradients[2].clone()}
    forgetful = weight.clone()
    step(torch.optim.AdamW([forgetful], lr=0.01, weight_decay=0), gradients[2])
    step(adamw, gradients[2])
    saved |= {"resumed": weight, "forgetful": forgetful}
    save_file({f"{name}.w": tensor for name, tensor in saved.items()}, folder / "adam.safetensors")


def main() -> None:
    torch.manual_seed(0)
    for name in ("diagnosis", "faults"):
        shutil.rmtree(DATA / name, ignore_errors=True)
        (DATA / name).mkdir()
    write_causes(DATA / "diagnosis")
    write_damaged_ggufs(DATA / "faults")
    write_pytorch_files(DATA / "faults")
    write_resumed_step(DATA / "faults")


if __name__ == "__main__":
    main()
