"""Writes tests/data/loaders: sound files that are easily taken for damaged, and the reverse.

Needs torch, safetensors, huggingface_hub, transformers and gguf. The argument is the path of
libggml-base. flips.json lists, for each of a few files, the single-bit flips of its header that the
format's own loader refuses.
"""

import ctypes
import json
import math
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
import torch
import torch.distributed.checkpoint as dcp
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file
from torch.distributed.checkpoint.filesystem import SerializationFormat
from transformers import LlamaConfig, LlamaForCausalLM

FOLDER = Path(__file__).resolve().parents[1] / "loaders"
Loader = Callable[[list[bytes]], list[bool]]  # Says whether each file loads.


class GgufParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("ctx", ctypes.c_void_p))


def libggml_loader(library: str, scratch: Path) -> Loader:
    """libggml aborts on some files, so a child process loads them, with their data."""
    ggml = ctypes.CDLL(library)
    ggml.gguf_init_from_file.restype = ctypes.c_void_p
    ggml.gguf_init_from_file.argtypes = (ctypes.c_char_p, GgufParams)
    os.environ["GGML_NO_BACKTRACE"] = "1"

    def loads(content: bytes) -> bool:
        scratch.write_bytes(content)
        context = ctypes.c_void_p()
        params = GgufParams(False, ctypes.addressof(context))
        return bool(ggml.gguf_init_from_file(bytes(scratch), params))

    def load_all(contents: list[bytes]) -> list[bool]:
        loaded: list[bool] = []
        while len(loaded) < len(contents):
            reading, writing = os.pipe()
            if (child := os.fork()) == 0:
                os.close(2)
                for content in contents[len(loaded) :]:
                    os.write(writing, bytes([loads(content)]))
                os._exit(0)
            os.close(writing)
            with open(reading, "rb") as pipe:
                loaded += map(bool, pipe.read())
            if os.waitpid(child, 0)[1] != 0:
                loaded.append(False)
        return loaded

    return load_all


def safetensors_loads(content: bytes) -> bool:
    try:
        safetensors.deserialize(content)
    except safetensors.SafetensorError:
        return False
    return True


def refused_flips(path: Path, header_bytes: int, load_all: Loader) -> str:
    """For each byte of the header, a mask in hexadecimal of the bits whose flip is refused."""
    sound = path.read_bytes()
    assert load_all([sound]) == [True]
    number = int.from_bytes(sound, "little")
    flips = [(number ^ 1 << bit).to_bytes(len(sound), "little") for bit in range(8 * header_bytes)]
    return np.packbits(np.logical_not(load_all(flips)), bitorder="little").tobytes().hex()


def write_gguf(path: Path, alignment: int | None) -> int:
    """Returns where the data starts."""
    rng = np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "llama")
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_array("a", ["x", "yz"])
    writer.add_array("c", [1, 2])
    q8 = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("w", gguf.quantize(rng.normal(size=(3, 64)).astype("f4"), q8), raw_dtype=q8)
    writer.add_tensor("w@", rng.normal(size=(2, 1, 3, 5)).astype("f2"))
    writer.add_tensor("v", rng.normal(size=7).astype("f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return int(gguf.GGUFReader(path).data_offset)


def write_flips(library: str) -> None:
    flips = {}
    with tempfile.TemporaryDirectory() as scratch:
        loads = libggml_loader(library, Path(scratch, "flipped.gguf"))
        for name, alignment in (("flipped.gguf", None), ("flipped_aligned.gguf", 8)):
            flips[name] = refused_flips(FOLDER / name, write_gguf(FOLDER / name, alignment), loads)
    path = FOLDER / "flipped.safetensors"
    tensors = {
        "a": torch.ones(2, 3, dtype=torch.complex64),
        "c": torch.ones(4, dtype=torch.float16),
        "é": torch.ones(0, 2, dtype=torch.uint8),
    }
    save_file(tensors, path, {"format": "pt"})
    (length,) = struct.unpack_from("<Q", path.read_bytes())
    flips[path.name] = refused_flips(path, 8 + length, lambda each: [*map(safetensors_loads, each)])
    (FOLDER / "flips.json").write_text(json.dumps(flips, indent=1) + "\n")


def write_views() -> None:
    """Each total_size counts the whole storages of views."""
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=11, num_hidden_layers=1, **sizes))
    for table in (model.lm_head.weight, model.model.embed_tokens.weight):
        table.data = table.data[:8]
    model.save_pretrained(FOLDER / "views_pretrained", max_shard_size=600)
    for config in (FOLDER / "views_pretrained").glob("*config.json"):
        config.unlink()
    tensors = {f"layers.{i}.weight": torch.randn(4, 4) for i in range(2)}
    tensors["head"] = torch.randn(8, 4)[:4]
    (folder := FOLDER / "views_bin").mkdir()
    save_torch_state_dict(tensors, folder, max_shard_size=128, safe_serialization=False)


class WriterOfRank(dcp.FileSystemWriter):
    """Stands in for one of several processes."""

    pretended_rank = 0

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        self.rank, self.use_collectives = self.pretended_rank, False


def save_as_rank(name: str, rank: int, tensor: torch.Tensor, kind: str) -> None:
    """`kind` is "safetensors", "crc" or "no_crc"."""
    chosen = SerializationFormat["SAFETENSORS" if kind == "safetensors" else "TORCH_SAVE"]
    writer = WriterOfRank(name, serialization_format=chosen)
    writer.pretended_rank = rank
    torch.serialization.set_crc32_options(kind == "crc")
    dcp.save({"w": tensor}, storage_writer=writer, use_collectives=False)
    torch.serialization.set_crc32_options(True)


def write_dcp() -> None:
    os.chdir(FOLDER)  # The metadata records the path as it is given.
    sound = torch.arange(6.0).reshape(2, 3)
    damaged = sound.clone()
    damaged[1, 2] = math.nan
    for kind in ("safetensors", "no_crc"):
        for rank, tensor in enumerate([sound, damaged]):
            save_as_rank(f"unlike_{kind}", rank, tensor, kind)
    for rank, kind in enumerate(["crc", "no_crc", "safetensors"]):
        save_as_rank("alike", rank, sound, kind)

    writer = dcp.FileSystemWriter(
        "idle", thread_count=3, serialization_format=SerializationFormat.SAFETENSORS
    )
    dcp.save({"w": sound, "step": 5, "lr": 0.1}, storage_writer=writer)
    for name, first in (("numbered_from_0", 0), ("numbered_from_1", 1)):
        places = {tensor: first + i for i, tensor in enumerate("abc")}
        numbered = dcp.HuggingFaceStorageWriter(name, places, save_distributed=True)
        dcp.save({tensor: torch.randn(2) for tensor in places}, storage_writer=numbered)


def main() -> None:
    torch.manual_seed(1)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_flips(sys.argv[1])
    write_views()
    write_dcp()


if __name__ == "__main__":
    main()
