"""Trains a tiny LoRA adapter for a step or two in several ways, and saves each run with DCP.

expected.json gets the figures that PyTorch itself finds, for the C++ test to agree with.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch import nn

WIDTH, RANK, TOKENS = 16, 4, 24
# For each fused matrix: its groups, and the rows that each part has in a group.
FUSED = {"qkv": (2, (16, 8, 8)), "gate_up": (1, (24, 24)), "down": (1, (WIDTH,))}

Tensors = dict[str, torch.Tensor]


def blocks_of(name: str, matrix: torch.Tensor) -> list[torch.Tensor]:
    """Views of a B matrix's parts, each [groups, rows, RANK]. An A matrix is one block."""
    if name.endswith("lora_A"):
        return [matrix.unsqueeze(0)]
    groups, rows = FUSED[name.split(".")[0]]
    return list(matrix.view(groups, -1, RANK).split(list(rows), dim=1))


class Adapted(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.frozen = torch.randn(outputs, inputs) / inputs**0.5
        self.lora_A = nn.Parameter(torch.randn(RANK, inputs) / inputs**0.5)
        self.lora_B = nn.Parameter(torch.zeros(outputs, RANK))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x @ (self.frozen + self.lora_B @ self.lora_A).T


class Layer(nn.Module):
    """Grouped-query attention and a gated MLP. Every instance starts the same."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(7)
        self.qkv = Adapted(WIDTH, 64)
        self.gate_up = Adapted(32, 48)
        self.down = Adapted(24, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).view(TOKENS, 2, 4, 8).permute(1, 2, 0, 3).split([2, 1, 1], dim=1)
        attended = (q @ k.mT / 8**0.5).softmax(-1) @ v
        gate, up = self.gate_up(attended.permute(2, 0, 1, 3).flatten(1)).chunk(2, dim=-1)
        return self.down(nn.functional.silu(gate) * up)

    def backward_on_batch(self, step: int) -> None:
        x, target = torch.randn(2, TOKENS, WIDTH, generator=torch.Generator().manual_seed(step))
        self.zero_grad()
        nn.functional.mse_loss(self(x), target).backward()


def orthogonalised(block: torch.Tensor) -> torch.Tensor:
    """Cubic Newton-Schulz iterations, which push every singular value towards 1."""
    x = block / (block.norm() + 1e-12)
    for _ in range(8):
        x = 1.5 * x - 0.5 * x @ (x.T @ x)
    return x


class Orthogonal:
    """The optimizer under test: momentum, orthogonalised block by block."""

    def __init__(self, model: Layer, lr: float) -> None:
        self.params = dict(model.named_parameters())
        self.momentum = {name: torch.zeros_like(param) for name, param in self.params.items()}
        self.lr = lr

    @torch.no_grad()
    def step(self) -> None:
        for name, param in self.params.items():
            assert param.grad is not None
            momentum = self.momentum[name].mul_(0.9).add_(param.grad)
            for block, direction in zip(
                blocks_of(name, param), blocks_of(name, momentum), strict=True
            ):
                block -= self.lr * orthogonalised(direction.flatten(0, 1)).view(block.shape)


def train(model: Layer, optimizer: Orthogonal | torch.optim.Optimizer, *steps: int) -> None:
    for step in steps:
        model.backward_on_batch(step)
        optimizer.step()


def save(run: str, model: Layer, **more: Tensors) -> None:
    shutil.rmtree(run, ignore_errors=True)
    dcp.save({"master": model.state_dict(), **more}, checkpoint_id=run, no_dist=True)


def digest(tensors: Tensors) -> str:
    hasher = hashlib.sha256()
    for name in sorted(tensors):
        hasher.update(name.encode() + tensors[name].view(torch.uint8).numpy().tobytes())
    return hasher.hexdigest()


def stable_ranks(model: Layer) -> dict[str, list[float]]:
    """Of each block of each B matrix, which after one step from zero is its own update."""

    def stable_rank(block: torch.Tensor) -> float:
        singular = torch.linalg.svdvals(block.flatten(0, 1).double())
        return float(singular.square().sum() / singular[0].square())

    return {
        name: [stable_rank(block) for block in blocks_of(name, matrix)]
        for name, matrix in model.state_dict().items()
        if name.endswith("lora_B")
    }


def save_start() -> dict[str, Any]:
    model = Layer()
    in_bf16 = {name: tensor.bfloat16() for name, tensor in model.state_dict().items()}
    save("init", model, model_bf16=in_bf16)
    model.backward_on_batch(1)
    grads = [param.grad.flatten() for param in model.parameters() if param.grad is not None]
    return {
        "init_fp32_sha256": digest(model.state_dict()),
        "init_bf16_sha256": digest(in_bf16),
        "gradient_norm": float(torch.cat(grads).double().norm()),
    }


def save_adamw(run: str, lr: float, eps: float, weight_decay: float) -> Layer:
    model = Layer()
    train(model, torch.optim.AdamW(model.parameters(), lr, eps=eps, weight_decay=weight_decay), 1)
    save(run, model)
    return model


def save_orthogonal(run: str, lr: float, *steps: int, with_momentum: bool = False) -> Layer:
    model = Layer()
    optimizer = Orthogonal(model, lr)
    train(model, optimizer, *steps)
    save(run, model, **({"momentum": optimizer.momentum} if with_momentum else {}))
    return model


def save_resumed(run: str, with_momentum: bool) -> None:
    model = Layer()
    optimizer = Orthogonal(model, 1e-3)
    state = {"master": model.state_dict(), "momentum": optimizer.momentum if with_momentum else {}}
    dcp.load(state, checkpoint_id="orthogonal-1e-3", no_dist=True)
    train(model, optimizer, 2)
    save(run, model)


def main() -> None:
    os.chdir(Path(__file__).parent)  # DCP records the path that it is given.
    expected = save_start()
    save_adamw("probe", lr=1e6, eps=1e6, weight_decay=0)
    adamw = save_adamw("adamw", lr=1e-2, eps=1e-8, weight_decay=0.1)
    save_orthogonal("orthogonal-1e-4", 1e-4, 1)
    save_orthogonal("orthogonal-1e-2", 1e-2, 1)
    orthogonal = save_orthogonal("orthogonal-1e-3", 1e-3, 1, with_momentum=True)
    save_orthogonal("uninterrupted", 1e-3, 1, 2)
    save_resumed("resumed", with_momentum=True)
    save_resumed("resumed-without-momentum", with_momentum=False)
    expected["stable_ranks"] = {
        "adamw": stable_ranks(adamw),
        "orthogonal-1e-3": stable_ranks(orthogonal),
    }
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
