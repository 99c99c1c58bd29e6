"""Writes tests/data/training: optimizers as people save them, and the step that each took next."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch import nn, optim
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_optimizer_state_dict

OUT = Path(__file__).resolve().parents[1] / "training"
MAX_NORM = 0.5

MakeOptimizer = Callable[[nn.Module], optim.Optimizer]


def named(model: nn.Module, rank: int) -> list[tuple[str, nn.Parameter]]:
    return [pair for pair in model.named_parameters() if pair[1].ndim == rank]


def grouped(model: nn.Module) -> list[dict[str, Any]]:
    return [
        {"params": named(model, 2), "weight_decay": 0.3, "name": "matrices"},
        {"params": named(model, 1), "weight_decay": 0, "lr": 3e-2, "name": "vectors"},
    ]


def in_double(*values: float) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(value, dtype=torch.float64) for value in values)


FOLLOWED: dict[str, MakeOptimizer] = {
    "adamw": lambda m: optim.AdamW(grouped(m), lr=1e-2, betas=(0.8, 0.95)),
    "adam": lambda m: optim.Adam(m.named_parameters(), lr=1e-2, weight_decay=0.3),
    "amsgrad": lambda m: optim.Adam(
        m.named_parameters(), betas=(0.9, 0.5), weight_decay=0.1, amsgrad=True, maximize=True
    ),
    "tensors": lambda m: optim.AdamW(
        m.named_parameters(), lr=in_double(1e-2)[0], betas=in_double(0.8, 0.9)
    ),
    "sgd": lambda m: optim.SGD(grouped(m), lr=0.5, momentum=0.9, dampening=0.2, maximize=True),
    "nesterov": lambda m: optim.SGD(grouped(m), lr=0.5, momentum=0.9, nesterov=True),
    "numbered": lambda m: optim.AdamW(m.parameters(), lr=1e-2),
    "muon": lambda m: optim.Muon(named(m, 2), lr=1e-2),
    "muon_rms": lambda m: optim.Muon(
        named(m, 2), lr=1e-2, nesterov=False, ns_steps=3, adjust_lr_fn="match_rms_adamw"
    ),
}
REFUSED: dict[str, MakeOptimizer] = {
    "radam": lambda m: optim.RAdam(m.named_parameters()),
    "rmsprop": lambda m: optim.RMSprop(m.named_parameters(), momentum=0.9),
    "cautious": lambda m: optim.AdamW([{"params": list(m.named_parameters()), "caution": True}]),
}


def new_model() -> nn.Module:
    """In float64, so that a slip in a formula cannot hide in rounding."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 5)).double()


def copied(value: Any) -> Any:
    with tempfile.TemporaryFile() as file:
        torch.save(value, file)
        file.seek(0)
        return torch.load(file)


def third_step(model: nn.Module, optimizer: optim.Optimizer, frozen: str = "") -> dict[str, Any]:
    """One bias sits out the first step, so that the parameters' counts differ."""
    for step in range(3):
        for name, parameter in model.named_parameters():
            rests = name == frozen or (step, name) == (0, "2.bias")
            parameter.grad = None if rests else torch.randn_like(parameter) / (1 + step)
        grads = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
        saved = copied(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "grads": grads}
        )
        assert nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM) > MAX_NORM
        optimizer.step()
    return saved | {"after": copied(model.state_dict())}


def write_distributed(name: str, flatten: bool) -> None:
    model = new_model()
    optimizer = optim.AdamW(model.parameters(), lr=1e-2, weight_decay=0.2)
    third_step(model, optimizer)
    options = StateDictOptions(flatten_optimizer_state_dict=flatten)
    state = get_optimizer_state_dict(model, optimizer, options=options)
    grads = {key: p.grad for key, p in model.named_parameters()}
    saved = copied({"model": model.state_dict(), "optimizer": state, "grads": grads})
    nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM)
    optimizer.step()
    # Relative, since DCP records the path.
    dcp.save(saved | {"after": model.state_dict()}, checkpoint_id=name, no_dist=True)
    shutil.move(name, OUT / name)


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    runs = {}
    for name, make in (FOLLOWED | REFUSED).items():
        model = new_model()
        runs[name] = third_step(model, make(model))
    model = new_model()
    runs["frozen"] = third_step(model, FOLLOWED["adamw"](model), frozen="0.weight")

    # As PyTorch saved AdamW when a step was a plain number, and no flag told it from Adam.
    for name, decay in (("old_with_decay", 0.01), ("old", 0)):
        model = new_model()
        runs[name] = third_step(model, optim.AdamW(model.named_parameters(), weight_decay=decay))
        del runs[name]["optimizer"]["param_groups"][0]["decoupled_weight_decay"]
        for state in runs[name]["optimizer"]["state"].values():
            state["step"] = int(state["step"])
    torch.save(runs, OUT / "runs.pt")

    (OUT / "trainer").mkdir()
    torch.save(runs["numbered"]["optimizer"], OUT / "trainer/optimizer.pt")
    torch.save(runs["numbered"]["model"], OUT / "trainer/pytorch_model.bin")
    write_distributed("dcp", flatten=False)
    write_distributed("dcp_flat", flatten=True)


if __name__ == "__main__":
    main()
