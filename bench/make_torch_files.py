"""make_torch_files.py FOLDER: saves FOLDER/{a,b}.safetensors again in PyTorch's formats.

For each of the two it writes, with the same logical tensors:
  a.pt             torch.save
  a_transposed.pt  torch.save, with each matrix stored transposed
  a_dcp_rows/      torch.distributed.checkpoint from 8 ranks, split by rows
  a_dcp_columns/   the same, split along the last axis
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors import safe_open
from safetensors.torch import load_file
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Shard

RANKS = 8
STEMS = ("a", "b")
SPLIT_AXES = {"rows": 0, "columns": -1}


def save_pt_files(folder: Path, stem: str) -> None:
    tensors = load_file(folder / f"{stem}.safetensors")
    torch.save(tensors, folder / f"{stem}.pt")
    for name, tensor in tensors.items():
        if tensor.dim() == 2:
            tensors[name] = tensor.T.contiguous().T
    torch.save(tensors, folder / f"{stem}_transposed.pt")


def own_chunk(tensor: torch.Tensor, axis: int, mesh: DeviceMesh) -> torch.Tensor:
    """Copies only this rank's part out of the mapped file."""
    if tensor.dim() == 0:
        return tensor.clone()
    axis %= tensor.dim()
    length = tensor.shape[axis]
    step = -(-length // RANKS)
    begin = min(mesh.get_rank() * step, length)
    local = tensor.narrow(axis, begin, min(step, length - begin))
    local = local.clone(memory_format=torch.contiguous_format)
    return DTensor.from_local(
        local, mesh, [Shard(axis)], shape=tensor.shape, stride=tensor.stride()
    )


def save_dcp_from_rank(rank: int, folder: Path, rendezvous: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    for stem in STEMS:
        for split, axis in SPLIT_AXES.items():
            with safe_open(folder / f"{stem}.safetensors", "pt") as file:
                names = file.keys()
                state = {name: own_chunk(file.get_tensor(name), axis, mesh) for name in names}
            dcp.save(state, checkpoint_id=folder / f"{stem}_dcp_{split}")
            del state
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for stem in STEMS:
        save_pt_files(folder, stem)
        for split in SPLIT_AXES:
            shutil.rmtree(folder / f"{stem}_dcp_{split}", ignore_errors=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (folder, f"{scratch}/rendezvous")
        torch.multiprocessing.spawn(save_dcp_from_rank, arguments, nprocs=RANKS)


if __name__ == "__main__":
    main()
