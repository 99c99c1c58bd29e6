"""Writes tests/data/strict: state dicts for one small network, each with PyTorch's own verdict.

verdicts.json says whether load_state_dict(strict=True) accepts each file, and loaded.safetensors
holds what the network's state is afterwards. tests/torch/unit/libtorch_test.cc has the same
network.
"""

import io
import json
import shutil
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn
from torch.jit._script import script  # No longer public in current releases.

OUT = Path(__file__).resolve().parent.parent / "strict"
State = dict[str, Any]


class Tagger(nn.Module):
    temperature: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(5, 4)
        self.body = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.BatchNorm1d(3), nn.Linear(3, 4))
        self.head = nn.Linear(4, 5, bias=False)
        self.head.weight = self.words.weight
        self.register_buffer("temperature", torch.tensor(1.5))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.body(self.words(tokens)))
        return logits / self.temperature


def versioned(state: State, like: Any, norm_version: int = 2) -> State:
    result: Any = OrderedDict(state)
    result._metadata = OrderedDict(like._metadata, **{"body.2": {"version": norm_version}})
    return result  # type: ignore[no-any-return]


def variants(sound: State) -> dict[str, State]:
    counter = "body.2.num_batches_tracked"

    def without(name: str) -> State:
        return {key: value for key, value in sound.items() if key != name}

    def replacing(name: str, value: Any) -> State:
        return {**sound, name: value}

    weight = sound["body.0.weight"]
    return {
        "sound": sound,
        "all_half": {key: value.half() for key, value in sound.items()},
        "double": replacing("body.0.weight", weight.double() / 3),
        "integers_into_floats": replacing("body.0.bias", torch.tensor([1, -2, 2**40 + 1])),
        "not_finite": replacing("body.0.bias", torch.tensor([1, float("inf"), float("nan")])),
        "stored_transposed": replacing("body.0.weight", weight.t().contiguous().t()),
        "one_element_into_scalar": replacing("temperature", torch.tensor([2.0])),
        "two_elements_into_scalar": replacing("temperature", torch.ones(2)),
        "matrix_into_scalar": replacing("temperature", torch.ones(1, 1)),
        "broadcastable": replacing("body.0.bias", torch.ones(1)),
        "transposed": replacing("body.0.weight", weight.t()),
        "counter_absent": without(counter),
        "counter_absent_version_1": versioned(without(counter), sound, norm_version=1),
        "counter_absent_version_2": versioned(without(counter), sound),
        "buffer_absent": without("body.2.running_var"),
        "tied_name_absent": without("head.weight"),
        "extra_tensor": replacing("step", torch.tensor(3)),
        "bias_that_is_none": replacing("head.bias", torch.ones(5)),
        "extra_number": replacing("epoch", 3),
        "extra_state": replacing("body.0._extra_state", {"recipe": "fp8"}),
        "extra_none": replacing("head.bias", None),
        "number_for_tensor": replacing("temperature", 1.5),
        "number_for_counter": replacing(counter, 7),
        "sparse": replacing("body.0.weight", weight.to_sparse()),
        "meta": replacing("body.0.weight", weight.to("meta")),
        "data_parallel": {f"module.{key}": value for key, value in sound.items()},
        # PyTorch accepts these, and ckptest does not.
        "lossy_fraction": replacing(counter, torch.tensor(1.7)),
        "lossy_complex": replacing("body.0.bias", torch.tensor([1j, 2, 3])),
        "lossy_overflow": replacing("body.0.bias", torch.tensor([1, 1e39, 2], dtype=torch.double)),
        "lossy_fp8": replacing("body.0.weight", weight.to(torch.float8_e4m3fn)),
        "lossy_tie": replacing("head.weight", sound["head.weight"] + 1),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    torch.manual_seed(0)
    trained, tokens = Tagger(), torch.arange(5)
    trained(tokens)
    sound = trained.eval().state_dict()

    verdicts, loaded = [], {"logits": trained(tokens).detach()}
    for name, state in variants(sound).items():
        torch.save(state, OUT / f"{name}.pt")
        model = Tagger()
        try:
            model.load_state_dict(torch.load(OUT / f"{name}.pt"), strict=True)
        except (RuntimeError, AttributeError):
            verdicts.append({"name": name, "python_loads": False})
            continue
        verdicts.append({"name": name, "python_loads": True})
        loaded |= {f"{name}.{key}": value.clone() for key, value in model.state_dict().items()}

    (OUT / "verdicts.json").write_text(json.dumps(verdicts, indent=1) + "\n")
    save_file(loaded, OUT / "loaded.safetensors")
    torch.save({"epoch": 3, "model": sound, "lr": [0.1]}, OUT / "training.pt")
    torch.save(trained, OUT / "whole_module.pt")
    save_script(trained, OUT / "script.pt")


def save_script(model: nn.Module, path: Path) -> None:
    """Leaves out the debug records, which hold the paths of the source files."""
    archive = io.BytesIO(script(model).save_to_buffer())
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(path, "w") as target:
        for member in source.infolist():
            if not member.filename.endswith(".debug_pkl"):
                target.writestr(member, source.read(member))


if __name__ == "__main__":
    main()
