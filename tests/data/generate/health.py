"""Writes tests/data/health: sound files that are easily taken for damaged ones."""

import copy
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import peft
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch import nn
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

FOLDER = Path(__file__).resolve().parents[1] / "health"


def shared_layers() -> None:
    weight = torch.randn(16, 16)
    layers = {"layers.0.weight": weight, "layers.1.weight": weight, "copied.weight": weight.clone()}
    torch.save(layers, FOLDER / "shared_layers.pt")


def two_layers(width: int) -> nn.Module:
    layers = (nn.ModuleDict({"proj": nn.Linear(width, width, bias=False)}) for _ in range(2))
    return nn.ModuleDict({"layers": nn.ModuleList(layers)})


def stepped(kind: type[torch.optim.Optimizer], **options: Any) -> tuple[nn.Module, Any]:
    """One step with gradients of zero, which leaves state that is all zero or all alike."""
    model = two_layers(8)
    optimizer = kind(model.parameters(), **options)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    return model, optimizer


def optimizers() -> None:
    kinds = ("Adadelta", "Adafactor", "Adagrad", "Adamax", "ASGD", "Rprop")
    states = {kind: stepped(getattr(torch.optim, kind))[1].state_dict() for kind in kinds}
    states["RMSprop"] = stepped(torch.optim.RMSprop, centered=True)[1].state_dict()
    torch.save({"runs": [states]}, FOLDER / "optimizers.pt")

    # State may be nested, and called anything.
    model, optimizer = stepped(torch.optim.SGD)
    for parameter in model.parameters():
        optimizer.state[parameter]["factors"] = {"left": torch.zeros(8, 8)}
    torch.save({"g": model.state_dict(), "g_opt": optimizer.state_dict()}, FOLDER / "nested.pt")

    state = get_optimizer_state_dict(*stepped(torch.optim.Rprop))
    dcp.save({"o": state}, checkpoint_id=FOLDER / "rprop_dcp")


def adapters() -> None:
    """Each method's adapter as it is first saved, under the method's name."""
    configs = {
        "adalora": peft.AdaLoraConfig(init_r=4, target_r=2, total_step=10),
        "boft": peft.BOFTConfig(boft_block_size=4),
        "c3a": peft.C3AConfig(block_size=4, init_weights=True),
        "delora": peft.DeloraConfig(r=4),
        "gralora": peft.GraloraConfig(r=4),
        "ia3": peft.IA3Config(feedforward_modules=[]),
        "loha": peft.LoHaConfig(r=4),
        "lokr": peft.LoKrConfig(r=2),
        "miss": peft.MissConfig(r=4),
        "oft": peft.OFTConfig(oft_block_size=4),
        "randlora": peft.RandLoraConfig(r=2),
        "vera": peft.VeraConfig(r=4),
    }
    base, tensors = two_layers(16), {}
    for method, config in configs.items():
        config.target_modules = {"proj"}
        state = peft.get_peft_model_state_dict(peft.get_peft_model(copy.deepcopy(base), config))
        tensors |= {f"{method}.{name}": t.clone() for name, t in state.items()}
    save_file(tensors, FOLDER / "adapters.safetensors")


def importance_matrix() -> None:
    """Gate and up see the same inputs, a few of them are huge, and one expert is never used."""
    sums = 5 * torch.rand(2, 1024).numpy()
    sums[0, [200, 210, 220, 230]] = 1e9
    sums[1] = 0
    writer = gguf.GGUFWriter(FOLDER / "imatrix.gguf", "llama")
    for name in ("ffn_gate_exps", "ffn_up_exps"):
        writer.add_tensor(f"blk.0.{name}.weight.in_sum2", sums)
        writer.add_tensor(f"blk.0.{name}.weight.counts", np.array([[512], [0]], np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def extras() -> None:
    """A whole module, with plain attributes beside its parameters."""
    module = nn.Linear(8, 8)
    module.memory = torch.zeros(8, 8)
    module.adjacency = torch.eye(8).to_sparse()
    torch.save(module, FOLDER / "extras.pt")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for write in (shared_layers, optimizers, adapters, importance_matrix, extras):
        torch.manual_seed(0)
        write()


if __name__ == "__main__":
    main()
