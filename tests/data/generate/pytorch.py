"""Writes tests/data/pytorch, dcp and numpy with PyTorch's and NumPy's own writers.

Each folder gets an expected.json: the type, shape and SHA-256 of every tensor in each of its files,
taken from the objects that were saved. Run it twice: under a current PyTorch, and under 2.1,
which writes the TorchScript files and dcp/torch_2_1.
"""

import argparse
import collections
import dataclasses
import enum
import hashlib
import json
import os
import pickle
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn

DATA = Path(__file__).resolve().parents[1]
RANKS = 4
IS_2_1 = torch.__version__.startswith("2.1.")
DTYPE_NAMES = {
    "float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16",
    "int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8", "bool": "BOOL",
    "uint64": "U64", "uint32": "U32", "uint16": "U16", "uint8": "U8",
    "complex32": "C32", "complex64": "C64", "complex128": "C128",
    "float8_e4m3fn": "F8_E4M3", "float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ", "float8_e8m0fnu": "F8_E8M0", "float4_e2m1fn_x2": "F4",
}  # fmt: skip

Tree = dict[Any, Any]
Cases = Iterator[tuple[str, Any]]  # A path, and a tree with the tensors that it must give.


def describe(tensor: Any) -> str:
    """'F32[2,3] <SHA-256 of the little-endian, row-major bytes, shortened>'"""
    shape = list(tensor.shape)
    name = DTYPE_NAMES[str(getattr(tensor.dtype, "name", tensor.dtype)).removeprefix("torch.")]
    if isinstance(tensor, np.ndarray):
        raw = tensor.astype(tensor.dtype.newbyteorder("<")).tobytes(order="C")
    else:
        dense = torch.empty(shape, dtype=tensor.dtype).copy_(tensor.detach())
        raw = dense.reshape(-1).view(torch.uint8).numpy().tobytes() if dense.numel() else b""
    if name == "F4":
        shape[-1] *= 2
    return f"{name}[{','.join(map(str, shape))}] {hashlib.sha256(raw).hexdigest()[:16]}"


def flatten(tree: Any, prefix: str = "") -> dict[str, str]:
    if isinstance(tree, (torch.Tensor, np.ndarray)):
        return {prefix[:-1]: describe(tree)}
    if isinstance(tree, (list, tuple)):
        tree = dict(enumerate(tree))
    if not isinstance(tree, dict):
        return {}
    return {k: v for key, item in tree.items() for k, v in flatten(item, f"{prefix}{key}.").items()}


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(5, 2)
        self.mixer = nn.LSTM(2, 2)
        self.tail = nn.Sequential(nn.BatchNorm1d(2), nn.ReLU(), nn.Linear(2, 5, bias=False))
        self.tail[2].weight = self.embed.weight
        self.plain_attribute = torch.ones(2)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.tail(self.mixer(self.embed(tokens))[0] * self.plain_attribute)


class Mode(enum.Enum):
    FAST = "fast"


class Moments(NamedTuple):
    mean: torch.Tensor
    steps: int


@dataclasses.dataclass(slots=True)
class Slotted:
    value: torch.Tensor


class Stateful:
    def __getstate__(self) -> Any:
        return [3, torch.arange(2)]


class AttributeDict(dict[str, Any]):
    def __init__(self, **items: Any) -> None:
        super().__init__(items)
        self.__dict__.update(items)


class Subclass(torch.Tensor):
    pass


def every_dtype() -> Tree:
    def random(dtype: torch.dtype) -> torch.Tensor:
        high = 2 if dtype == torch.bool else 120
        return torch.randint(0, high, (2, 3 * dtype.itemsize), dtype=torch.uint8).view(dtype)

    return {name: random(getattr(torch, name)) for name in DTYPE_NAMES}


def views() -> Tree:
    base, waves = torch.randn(6, 5), torch.randn(2, 3, dtype=torch.complex64)
    annotated = torch.randn(2)
    annotated.note = "kept"  # type: ignore[attr-defined]
    return {
        "base": base, "tied": base, "transposed": base.T, "slice": base[2:5, 1::2],
        "rows": base[3:], "expanded": base[1].expand(3, 5), "scalar": base[2, 2], "empty": base[:0],
        "channels_last": torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last),
        "conjugated": waves.conj().T, "negated": base._neg_view(), "both": waves.conj()._neg_view(),
        "negated_integers": torch.tensor([0, 256, -7])._neg_view(),
        "parameter": nn.Parameter(torch.randn(3)), "buffer": nn.Buffer(torch.randn(2)),
        "subclass": torch.randn(2).as_subclass(Subclass), "annotated": annotated,
    }  # fmt: skip


def training() -> Tree:
    """Laid out as Lightning does it."""
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    optimizer = torch.optim.AdamW(net[0].parameters(), lr=0.5)
    net(torch.randn(3, 2)).square().sum().backward()
    optimizer.step()
    return {
        "epoch": 7, "state_dict": net.state_dict(), "optimizer_states": [optimizer.state_dict()],
        "args": argparse.Namespace(lr=0.1, out=Path("/runs/a"), mode=Mode.FAST, name="größe"),
        "plain": {
            "none": None, "flag": True, "numbers": [-1, 300, 70000, -(2**40), 2**64 - 1, -(2**100)],
            "bytes": b"\x00\xff\x80", "no_bytes": b"", "array": bytearray(b"\xe9"), "set": {3},
            "frozen": frozenset([4]), "size": torch.Size([2, 3]), "dtype": torch.bfloat16,
            "device": torch.device("cuda", 1), "counter": collections.Counter(a=2),
            "numpy": [np.float64(0.25), np.float16(-2), np.int32(-5), np.bool_(True),
                      np.str_("é层")],
            "keys": {1: "int", 2.0: "float", None: "none", (1, "a"): "tuple"}, "empty": {},
            "mixed": [1, torch.ones(1), "x"],
        },
        "arrays": {
            "c": np.arange(6, dtype="f4").reshape(2, 3) / 7, "big": np.arange(3, dtype=">i2"),
            "fortran": np.asfortranarray(np.random.randn(2, 3)), "scalar": np.array(1.5),
            "permuted": np.random.randn(2, 3, 4).transpose(1, 2, 0), "empty": np.zeros((0, 2)),
        },
    }  # fmt: skip


def objects() -> tuple[Tree, Tree]:
    """Tensors inside things that are not dicts or lists, and where they must turn up."""
    t = torch.randn(2)
    cycle: Tree = {"w": t}
    cycle["self"] = cycle
    saved = {
        "namespace": argparse.Namespace(w=t), "named": Moments(t, 3), "slotted": Slotted(t),
        "stateful": Stateful(), "attributes": AttributeDict(w=t), "cycle": cycle,
        "default": collections.defaultdict(list, w=[t]), "deque": collections.deque([t], 4),
        "ragged": np.array([np.ones(1), np.ones(2)], dtype=object),
    }  # fmt: skip
    return saved, {
        "namespace.w": t, "named.0": t, "slotted.value": t, "stateful.state.1": torch.arange(2),
        "attributes.w": t, "cycle.w": t, "default.w.0": t, "deque.0": t,
        "ragged": [np.ones(1), np.ones(2)],
    }  # fmt: skip


def unsupported() -> Tree:
    dense = torch.eye(2, 3)
    return {
        "dense": dense, "coo": dense.to_sparse(), "csr": dense.to_sparse_csr(),
        "meta": dense.to("meta"),
        "quantised": torch.quantize_per_tensor(dense, 0.1, 0, torch.qint8),
        "bits": torch.zeros(2, dtype=torch.uint8).view(torch.bits8), "text": np.array(["a"]),
        "lazy": nn.parameter.UninitializedParameter(),
        "nested": torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
    }  # fmt: skip


def save_big_endian(tree: Tree, path: str) -> None:
    """As a big-endian machine does, which PyTorch confirms by reading it back."""
    swapped = {k: torch.from_numpy(t.numpy().byteswap()) for k, t in tree.items()}
    with mock.patch.object(sys, "byteorder", "big"):
        torch.save(swapped, path)
    assert flatten(torch.load(path)) == flatten(tree)


def zip_again(source: str, target: str) -> None:
    """With deflate, and without TorchScript's debugging records, which name local paths."""
    with zipfile.ZipFile(source) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(target, "w") as new:
        for name, content in members.items():
            if not name.endswith(".debug_pkl"):
                new.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def torch_cases() -> Cases:
    def saved(path: str, tree: Any, expected: Any = None, **options: Any) -> tuple[str, Any]:
        torch.save(tree, path, **options)
        return path, tree if expected is None else expected

    yield saved("every_dtype.pt", every_dtype())
    strided = views()
    yield saved("views.pt", strided)
    zip_again("views.pt", "deflated.pt")
    yield "deflated.pt", strided
    yield saved("legacy.pt", strided, _use_new_zipfile_serialization=False)
    run = training()
    for protocol in range(2, 6):
        yield saved(f"protocol_{protocol}.pt", run, pickle_protocol=protocol)
    yield saved(
        "legacy_protocol_4.pt", run, pickle_protocol=4, _use_new_zipfile_serialization=False
    )
    yield saved("objects.pt", *objects())
    bare = torch.randn(2, 3).T
    yield saved("bare.pt", bare, {"bare": bare})
    yield saved("long_array.pt", {"noise": np.random.randint(0, 256, (2, 24000), dtype="u1")})

    numbers = {k: t for k, t in every_dtype().items() if k in ("float16", "int32", "complex128")}
    numbers["transposed"] = torch.randn(2, 3).T
    save_big_endian(numbers, "big_endian.pt")
    yield "big_endian.pt", numbers

    net, linear = Net(), nn.Linear(2, 2, bias=False)
    net.register_buffer("transient", torch.ones(1), persistent=False)
    yield saved("module.pt", net, net.state_dict())
    source = (["class Linear: ..."], 0, "linear.py")
    with mock.patch("torch.serialization.get_source_lines_and_file", return_value=source):
        torch.save(linear, "legacy_module.pt", _use_new_zipfile_serialization=False)
    yield "legacy_module.pt", linear.state_dict()

    torch.save(unsupported(), "unsupported.pt")
    torch.save({"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, "collision.pt")
    torch.serialization.set_crc32_options(False)
    yield saved("no_crc.pt", {"w": torch.ones(2)})
    torch.serialization.set_crc32_options(True)


def script_cases() -> Cases:
    net = Net()
    torch.jit.script(net).save("script.pt")
    zip_again("script.pt", "script.pt")
    yield "script.pt", net.state_dict()
    linear = nn.Linear(2, 2, bias=False).eval()
    torch.jit.freeze(torch.jit.script(linear), optimize_numerics=False).save("frozen.pt")
    zip_again("frozen.pt", "frozen.pt")
    yield "frozen.pt", {"constants.0": linear.weight}


def dcp_tensors() -> Tree:
    """The same on every rank."""
    torch.manual_seed(1)
    return {
        "rows": torch.randn(10, 3), "columns": torch.randn(3, 5).half(),
        "grid": torch.randn(5, 2, 3), "step": torch.tensor(3),
    }  # fmt: skip


def save_from_rank(rank: int, rendezvous: str) -> None:
    from torch.distributed._tensor import DeviceMesh, Shard, distribute_tensor

    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=RANKS)
    line, square = DeviceMesh("cpu", [0, 1, 2, 3]), DeviceMesh("cpu", [[0, 1], [2, 3]])
    state = dcp_tensors()
    state["rows"] = distribute_tensor(state["rows"], line, [Shard(0)])
    state["columns"] = distribute_tensor(state["columns"], line, [Shard(1)])  # One chunk is empty.
    if IS_2_1:
        dcp.save_state_dict(state | {"args": {"lr": 0.1}}, dcp.FileSystemWriter("torch_2_1"))
    else:
        state["grid"] = distribute_tensor(state["grid"], square, [Shard(0), Shard(2)])
        dcp.save(state, checkpoint_id="four_ranks")
        dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter("hf", save_distributed=True))
        del state["columns"], state["grid"]
        dcp.save(
            state | {"rank": torch.tensor(rank)}, checkpoint_id="per_rank", use_collectives=False
        )
        if rank == 0:
            torch.save({"rows": state["rows"]}, "../pytorch/dtensor.pt")
    dist.destroy_process_group()


def dcp_cases() -> Cases:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(save_from_rank, (f"{folder}/rendezvous",), nprocs=RANKS)
    yield from (
        (name, dcp_tensors()) for name in (["torch_2_1"] if IS_2_1 else ["four_ranks", "hf"])
    )
    if IS_2_1:
        return
    from torch.distributed.checkpoint._extension import ZStandard
    from torch.distributed.checkpoint.filesystem import SerializationFormat

    tree = {
        "model": {"transposed": torch.randn(2, 3).T, "empty": torch.ones(0, 2)},
        "fp4": every_dtype()["float4_e2m1fn_x2"], "hidden": (torch.randn(2), 5),
        "groups": [{"lr": 0.5, "betas": (0.25, 0.75)}], "epoch": 7,
    }  # fmt: skip
    writers: dict[str, dict[str, Any]] = {
        "one_rank": {},
        "zstd": {"_extensions": [ZStandard()]},
        "safetensors": {"serialization_format": SerializationFormat.SAFETENSORS},
    }
    for name, options in writers.items():
        dcp.save(tree, storage_writer=dcp.FileSystemWriter(name, **options), no_dist=True)
        yield name, tree

    # What Megatron adds, with a class of this script in place of its own.
    dcp.save({"w": tree["hidden"][0]}, checkpoint_id="megatron", no_dist=True)
    metadata = dcp.FileSystemReader("megatron").read_metadata()
    metadata.mcore_data = {"w": {"nd_reformulated_orig_global_shape": (2,)}}  # type: ignore[attr-defined]
    metadata.all_local_plans = [argparse.Namespace(items=[], mode=Mode.FAST)]  # type: ignore[attr-defined]
    Path("megatron/.metadata").write_bytes(pickle.dumps(metadata))
    Path("megatron/metadata.json").write_text('{"sharded_backend": "torch_dist"}')
    torch.save({"iteration": 5}, "megatron/common.pt")
    yield "megatron", {"w": tree["hidden"][0]}


def numpy_cases() -> Cases:
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "c8", "c16"]
    arrays = {code: (np.random.rand(2, 3) * 100).astype(code) for code in codes}
    arrays |= {
        "big": (np.random.randn(3) + 1j).astype(">c8"), "scalar": np.array(2.5),
        "fortran": np.asfortranarray(np.random.randn(2, 3, 4)), "empty": np.zeros((0, 3)),
    }  # fmt: skip
    np.savez("stored.npz", arrays["f4"], **arrays)
    yield "stored.npz", arrays | {"arr_0": arrays["f4"]}
    ramp: np.ndarray = np.arange(300 * 400, dtype="i4").reshape(300, 400) % 251
    np.savez_compressed("deflated.npz", ramp=ramp, transposed=ramp.T)
    yield "deflated.npz", {"ramp": ramp, "transposed": ramp.T}
    for major in (1, 2, 3):
        with open(f"version_{major}.npy", "wb") as file:
            np.lib.format.write_array(file, arrays["fortran"].astype(">f4"), (major, 0))
        yield f"version_{major}.npy", {f"version_{major}": arrays["fortran"].astype("f4")}
    np.savez(
        "unsupported.npz", sound=np.ones(2), text=np.array(["ab"]), objects=np.array([{}]),
        structured=np.zeros(2, [("a]", "f4"), ("b", "i2", (2,))]), void=np.zeros(2, "V2"),
    )  # fmt: skip


def main() -> None:
    areas = {"pytorch": torch_cases, "dcp": dcp_cases, "numpy": numpy_cases}
    if IS_2_1:
        areas = {"pytorch": script_cases, "dcp": dcp_cases}
    for area, cases in areas.items():
        (DATA / area).mkdir(exist_ok=True)
        os.chdir(DATA / area)
        for old in Path().iterdir():
            if old.is_dir() and (old.name == "torch_2_1") == IS_2_1:
                shutil.rmtree(old)
        torch.manual_seed(0)
        np.random.seed(0)
        record = Path("expected.json")
        expected = json.loads(record.read_text()) if record.exists() else {}
        expected |= {path: flatten(tree) for path, tree in cases()}
        record.write_text(json.dumps(expected, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
