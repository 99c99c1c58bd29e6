"""Writes tests/data/updates: steps that torch.optim took, and stable ranks from torch's SVD."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file

OUT = Path(__file__).resolve().parents[1] / "updates"
SHAPES = {"weight": (3, 7), "bias": (3,)}
STEPS = 3

Tensors = dict[str, torch.Tensor]
MakeOptimizer = Callable[[Iterable[torch.Tensor]], torch.optim.Optimizer]

# tests/updates/optimizers_test.cc has the same hyper-parameters.
OPTIMIZERS: dict[str, MakeOptimizer] = {
    "adam": partial(torch.optim.AdamW, lr=1e-2, weight_decay=0),
    "adamw": partial(torch.optim.AdamW, lr=3e-3, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.1),
    "sgd": partial(torch.optim.SGD, lr=0.1),
    "momentum": partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.05),
    "nesterov": partial(torch.optim.SGD, lr=0.1, momentum=0.8, weight_decay=0.05, nesterov=True),
    "dampened": partial(torch.optim.SGD, lr=0.1, momentum=0.9, dampening=0.3),
    "probe": partial(torch.optim.AdamW, lr=64.0, eps=32.0, weight_decay=0),
}


def random_tensors() -> Tensors:
    return {name: torch.randn(shape, dtype=torch.float64) for name, shape in SHAPES.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor.detach().clone() for name, tensor in tensors.items()}


def optimizer_steps() -> Tensors:
    """In float64, so that a slip in a formula cannot hide in rounding."""
    start = random_tensors()
    grads = [random_tensors() for _ in range(STEPS)]
    grads[0]["bias"][0] = 0
    saved = {}
    for label, make in OPTIMIZERS.items():
        params = {name: tensor.clone().requires_grad_() for name, tensor in start.items()}
        optimizer = make(params.values())
        saved |= under(f"{label}.0.params", params)
        for step, grad in enumerate(grads, 1):
            for name, param in params.items():
                param.grad = grad[name].clone()
            optimizer.step()
            saved |= under(f"grads.{step}", grad) | under(f"{label}.{step}.params", params)
            for name, param in params.items():
                for key, value in optimizer.state[param].items():
                    if key != "step":
                        saved |= under(f"{label}.{step}.{key}", {name: value})
    return saved


def lora_merges() -> Tensors:
    """A sound merge into bf16, done in both of the usual ways."""
    base = (torch.randn(48, 64) * 0.02).bfloat16()
    b, a = torch.randn(48, 4) * 1e-3, torch.randn(4, 64) * 0.05
    delta = 2 * b @ a
    return {
        "base": base,
        "b": b,
        "a": a,
        "merged_in_f32": (base.float() + delta).bfloat16(),
        "merged_in_bf16": base + delta.bfloat16(),
    }


def stable_ranks() -> Tensors:
    matrices = {
        "square": torch.randn(50, 50),
        "tall": torch.randn(300, 5, dtype=torch.float64),
        "wide": torch.randn(7, 260).bfloat16(),
        "low_rank": torch.randn(40, 3) @ torch.randn(3, 30),
        "orthogonal": torch.linalg.qr(torch.randn(40, 25)).Q.contiguous(),
        "integers": torch.randint(-100, 100, (20, 31), dtype=torch.int8),
    }
    singular = {name: torch.linalg.svdvals(matrix.double()) for name, matrix in matrices.items()}
    ranks = {name: s.square().sum() / s[0].square() for name, s in singular.items()}
    return under("matrix", matrices) | under("rank", ranks)


def main() -> None:
    torch.manual_seed(4)
    OUT.mkdir(exist_ok=True)
    save_file(optimizer_steps(), OUT / "optimizers.safetensors")
    save_file(lora_merges(), OUT / "lora.safetensors")
    save_file(stable_ranks(), OUT / "stable_ranks.safetensors")


if __name__ == "__main__":
    main()
