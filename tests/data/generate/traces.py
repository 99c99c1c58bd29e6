"""Writes tests/data/traces: activations in their order, and logits with PyTorch's figures."""

import json
import shutil
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

OUT = Path(__file__).resolve().parents[1] / "traces"


def activations(changes: dict[int, nn.Module]) -> dict[str, torch.Tensor]:
    """Twelve layers, so that the order of the names is not that of computing."""
    torch.manual_seed(0)
    layers = [m for _ in range(4) for m in (nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU())]
    seen, x = {}, torch.randn(3, 8)
    for i, layer in enumerate(layers):
        seen[f"layers.{i}"] = x = changes.get(i, layer)(x).detach()
    return seen


def write_traces() -> None:
    golden = activations({})
    torch.save(golden, OUT / "golden.pt")
    np.savez(OUT / "golden.npz", **{name: t.numpy() for name, t in golden.items()})
    save_file(golden, OUT / "golden.safetensors")
    (OUT / "golden").mkdir()
    for name, tensor in golden.items():
        np.save(OUT / "golden" / f"{name}.npy", tensor.numpy())
    ports = {
        "eps": {7: nn.LayerNorm(8, eps=1e-2)},
        "no_activation": {5: nn.Identity()},
        "tanh_gelu": {2: nn.GELU(approximate="tanh")},
        "two_faults": {1: nn.LayerNorm(8, eps=2e-4), 10: nn.LayerNorm(8, eps=3e-3)},
    }
    torch.save({name: activations(changes) for name, changes in ports.items()}, OUT / "ports.pt")


def write_logits() -> None:
    """Rows of 2,100 are cut by every piece. They share an offset, as GPT-2's do."""
    torch.manual_seed(1)
    reference = 3 * torch.randn(2, 2, 2100) - 100
    variants = {
        "noisy": (reference + 0.2 * torch.randn_like(reference)).half(),
        "close": reference + 1e-4 * torch.randn_like(reference) + 64,
        "far": (3 * torch.randn_like(reference)).bfloat16(),
    }
    for logits in (reference, *variants.values()):
        logits[..., 7] = -torch.inf
    save_file({"reference": reference} | variants, OUT / "logits.safetensors")
    figures = {}
    for name, actual in variants.items():
        p, q = reference.double().log_softmax(-1), actual.double().log_softmax(-1)
        kl = (p.exp() * (p - q)).nan_to_num().sum(-1)
        top1 = (reference.argmax(-1) == actual.argmax(-1)).double().mean()
        figures[name] = {"kl": float(kl.mean()), "max_kl": float(kl.max()), "top1": float(top1)}
    (OUT / "logits.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    write_traces()
    write_logits()
