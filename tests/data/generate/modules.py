"""Writes tests/data/modules: whole modules, exported programs, and pickles that hide their tensors.

expected.json has, for each file, the tensors of its state dict and the extras beside them, taken
from the objects that were saved. It needs dill too.
"""

import copy
import functools
import io
import json
import os
import pickle
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import dill
import numpy as np
import torch
import torch.ao.quantization as quantization
from pytorch import DATA, Tree, flatten, training, zip_again
from torch import nn
from torch.ao.nn import quantized
from torch.export.pt2_archive._package import package_pt2
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._trace import trace
from torch.testing._internal.two_tensor import TwoTensor

Cases = Iterator[tuple[str, Tree, Tree]]  # A path, its state, and its extras.


class Scaled(nn.Module):
    mask: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(2, 2)
        self.gain = torch.randn(2)
        self.register_buffer("mask", torch.tensor([0, -torch.inf]), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.fc(x)
        return y * self.gain + self.mask


class Accumulating(nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(2, 2, bias=False)
        self.register_buffer("total", torch.ones(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.total = self.total + self.fc(x)
        return self.total


class Viewed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        base = torch.randn(3, 2)
        self.weight = self.tied = nn.Parameter(base)
        buffers = {
            "transposed": base.T, "column": base[1:, 1], "corner": torch.randn(3, 3)[1:, 1:],
            "empty": torch.ones(0, 2), "step": torch.tensor(3), "short": torch.randn(2).bfloat16(),
        }  # fmt: skip
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.weight @ x


class Reduced:
    """Keeps an array's state among the arguments of a call, as JAX does."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __reduce__(self) -> Any:
        return Reduced, self.array.__reduce__()


class Buffered(Reduced):
    def __reduce__(self) -> Any:
        return np.frombuffer, (self.array.tobytes(), self.array.dtype)


def hook(*_: Any) -> None:
    pass


def saved(
    path: str, what: Any, state: Tree, extras: Tree, **options: Any
) -> tuple[str, Tree, Tree]:
    torch.save(what, path, **options)
    return path, state, extras


def export(module: nn.Module) -> torch.export.ExportedProgram:
    program = torch.export.export(module, (torch.ones(2),))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names local paths.
    return program


def module_cases(net: Scaled) -> Cases:
    extras = {"gain": net.gain, "mask": net.mask}
    yield saved("state.pt", net.state_dict(), net.state_dict(), {})
    yield saved("whole.pt", net, net.state_dict(), extras)
    other = copy.deepcopy(net)
    other.gain = torch.tensor([1, torch.nan])
    yield saved("other_gain.pt", other, net.state_dict(), extras | {"gain": other.gain})
    del other.gain
    yield saved("no_gain.pt", other, net.state_dict(), {"mask": net.mask})

    graph = torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2)))
    yield saved("graph.pt", graph, graph.state_dict(), {})
    compiled: Any = torch.compile(nn.Linear(2, 2), backend="eager")
    yield saved("compiled.pt", compiled, compiled.state_dict(), {})

    layers = nn.Sequential(
        quantized.Conv2d(1, 1, 1), quantized.Linear(2, 2), quantized.Embedding(2, 2),
        quantized.QFunctional(), *quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2))),
    )  # fmt: skip
    setattr(layers[3], "scale", 0.1)  # noqa: B010
    yield saved("quantised.pt", layers, layers.state_dict(), {})


def hidden_cases() -> Cases:
    t = [torch.randn(2) for _ in range(7)]
    flat, array = torch.randn(4), np.random.randn(2, 3).astype("f4")
    module: Any = nn.Linear(2, 2)
    module.bias = nn.Parameter(flat[:2])
    module.rest, module.alias, module.helpers = flat[2:], module.weight.data.T, [{"a": t[0]}]
    module.weight.scale = t[1]
    module.register_forward_hook(functools.partial(hook, t[2]))
    blob = io.BytesIO()
    torch.save({"amax": t[3]}, blob)
    tree = {
        "module": module, "keyed": {t[4]: 1}, "blob": blob, "pickled": pickle.dumps([array]),
        "reduced": Reduced(array), "buffered": Buffered(array),
    }  # fmt: skip
    extras = {
        "module": {"rest": flat[2:], "helpers.0.a": t[0], "weight.scale": t[1],
                   "_forward_hooks.0.state.1.0": t[2]},
        "blob.state.0.amax": t[3], "keyed.#0.key": t[4], "pickled.0": array,
        "buffered.0": array.view("u1").ravel(),
    }  # fmt: skip
    yield saved("hidden.pt", tree, {"module": module.state_dict(), "reduced.2": array}, extras)
    arrays = {"c": array, "fortran": np.asfortranarray(array)}
    ragged = np.array([array, None], dtype=object)
    yield saved(
        "dill.pt", arrays | {"ragged": ragged}, arrays | {"ragged.0": array}, {}, pickle_module=dill
    )

    run = training()
    for protocol in (0, 1):
        for prefix in ("", "legacy_"):
            options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": not prefix}
            yield saved(f"{prefix}protocol_{protocol}.pt", run, run, {}, **options)


def script_cases(net: Scaled) -> Cases:
    def written(path: str, module: Any) -> str:
        module.save(path)
        zip_again(path, path)
        return path

    counter = Accumulating().eval()
    state = {"total": counter.total, "constants.0": counter.fc.weight}
    yield written("frozen_buffer.pt", freeze(script(counter))), state, {}
    state = net.state_dict() | {"mask": net.mask}  # TorchScript makes every buffer persistent.
    yield written("scripted.pt", script(net)), state, {"gain": net.gain}
    yield written("traced.pt", trace(net, torch.ones(2))), state, {"constants.0": net.gain}


def write_older_layouts(state: Tree, constants: Tree) -> None:
    """Puts program.pt2 into the layouts of 2.8 and 2.7, which PyTorch confirms by reading them."""

    def pickled(tree: Tree) -> bytes:
        buffer = io.BytesIO()
        torch.save(tree, buffer)
        return buffer.getvalue()

    with zipfile.ZipFile("program.pt2") as source:
        members = {name: source.read(name) for name in source.namelist()}
    program = members["program/models/model.json"]
    layouts = {
        "layout_2_8.pt2": {
            **{k: v for k, v in members.items() if "weights" not in k and "constants" not in k},
            "program/data/weights/model.pt": pickled(state),
            "program/data/constants/model.pt": pickled(constants),
        },
        "layout_2_7.pt2": {
            "serialized_exported_program.json": program,
            "serialized_state_dict.pt": pickled(state),
            "serialized_constants.pt": pickled(constants),
            "serialized_example_inputs.pt": members["program/data/sample_inputs/model.pt"],
            "extra_files/note.txt": b"kept",
            "version": "{major}.{minor}".format(**json.loads(program)["schema_version"]).encode(),
        },
    }
    for path, layout in layouts.items():
        with zipfile.ZipFile(path, "w") as target:
            for name, content in layout.items():
                target.writestr(zipfile.ZipInfo(name), content)
        assert flatten(torch.export.load(path).state_dict) == flatten(state)


def exported_cases(net: Scaled) -> Cases:
    program, extras = export(net), {"gain": net.gain, "mask": net.mask}
    torch.export.save(program, "program.pt2", extra_files={"note.txt": "kept"})
    write_older_layouts(program.state_dict, program.constants)
    for path in ("program.pt2", "layout_2_8.pt2", "layout_2_7.pt2"):
        yield path, net.state_dict(), extras

    viewed, wrapped = Viewed(), nn.Linear(2, 2, bias=False)
    pair = TwoTensor(torch.randn(2, 2), torch.randn(2, 2))
    wrapped.weight = nn.Parameter(pair)
    package_pt2("several.pt2", exported_programs={"a": export(viewed), "b": export(wrapped)})
    inner = {"weight": pair, "weight.a": pair.a, "weight.b": pair.b}
    yield "several.pt2", {"a": viewed.state_dict(), "b": inner}, {}


def describe_all(tree: Any, prefix: str = "") -> dict[str, str]:
    """As flatten does, but with "unsupported" for a tensor that cannot be read."""
    if isinstance(tree, TwoTensor) or (isinstance(tree, torch.Tensor) and tree.is_quantized):
        return {prefix[:-1]: "unsupported"}
    if isinstance(tree, (list, tuple)):
        tree = dict(enumerate(tree))
    if not isinstance(tree, dict):
        return flatten(tree, prefix)
    parts = (describe_all(item, f"{prefix}{key}.") for key, item in tree.items())
    return {name: text for part in parts for name, text in part.items()}


def main() -> None:
    warnings.simplefilter("ignore")
    shutil.rmtree(DATA / "modules", ignore_errors=True)
    (DATA / "modules").mkdir()
    os.chdir(DATA / "modules")
    torch.manual_seed(0)
    np.random.seed(0)
    net = Scaled()
    expected = {
        path: {"state": describe_all(state), "extras": describe_all(extras)}
        for cases in (module_cases(net), hidden_cases(), script_cases(net), exported_cases(net))
        for path, state, extras in cases
    }
    with open("expected.json", "w") as file:
        print(json.dumps(expected, indent=1, sort_keys=True), file=file)


if __name__ == "__main__":
    main()
