"""schemes.py FOLDER: writes one BF16 model, and the same in each quantisation scheme.

A slab of 128 rows is quantised and then repeated, so that writing takes little time and memory.
Each scheme's dequantiser, in plain PyTorch, is here too: peers.py times it.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

Parts = dict[str, torch.Tensor]

SLAB, SLABS, COLUMNS = 128, 86, 4096
DTYPES = {
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.float32: "F32",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.int32: "I32",
    torch.uint32: "U32",
    torch.uint8: "U8",
}
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# As far apart as NF4's values, which a file carries with it.
QUANTILES = torch.special.ndtri(torch.linspace(0.03, 0.97, 16))
CODEBOOK = QUANTILES / QUANTILES.max()
IN_ORDER = torch.arange(8, dtype=torch.int32) * 4
AWQ_ORDER = torch.tensor([0, 4, 1, 5, 2, 6, 3, 7], dtype=torch.int32) * 4


def nearest(values: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return (values[..., None] - table).abs().argmin(-1).flatten(1).to(torch.uint8)


def to_words(codes: torch.Tensor, shifts: torch.Tensor = IN_ORDER) -> torch.Tensor:
    return (codes.long().unflatten(-1, (-1, 8)) << shifts).sum(-1).int()


def from_words(words: torch.Tensor, shifts: torch.Tensor = IN_ORDER) -> torch.Tensor:
    return (words[..., None] >> shifts & 15).flatten(-2)


def stacked(slab: torch.Tensor) -> torch.Tensor:
    return torch.cat([slab] * SLABS)


def affine(slab: torch.Tensor, group: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Codes, scales and zero points."""
    groups = slab.unflatten(1, (-1, group))
    scales = (groups.amax(-1) - groups.amin(-1)) / 15
    zeros = (-groups.amin(-1) / scales).round().clamp(1, 15)
    codes = (groups / scales[..., None] + zeros[..., None]).round().clamp(0, 15)
    return codes.flatten(1), scales, zeros


def to_fp8(slab: torch.Tensor) -> Parts:
    scales = slab.unflatten(1, (-1, 128)).abs().amax((0, 2))[None] / 448
    codes = (slab / scales.repeat_interleave(128, 1)).to(torch.float8_e4m3fn)
    return {"weight": stacked(codes), "weight_scale_inv": stacked(scales)}


def from_fp8(parts: Parts) -> torch.Tensor:
    blocks = parts["weight"].float().reshape(SLABS, 128, -1, 128)
    return blocks * parts["weight_scale_inv"][:, None, :, None]


def to_nvfp4(slab: torch.Tensor) -> Parts:
    groups, overall = slab.unflatten(1, (-1, 16)), slab.abs().max() / (448 * 6)
    scales = (groups.abs().amax(-1) / 6 / overall).to(torch.float8_e4m3fn)
    codes = nearest(groups / (scales.float() * overall)[..., None], E2M1)
    packed = codes[:, 0::2] | codes[:, 1::2] << 4
    return {"weight": stacked(packed), "weight_scale": stacked(scales), "weight_scale_2": overall}


def from_nvfp4(parts: Parts) -> torch.Tensor:
    codes = torch.stack([parts["weight"] & 15, parts["weight"] >> 4], -1)
    scales = parts["weight_scale"].float() * parts["weight_scale_2"]
    return E2M1[codes.int()].reshape(-1, 16) * scales.reshape(-1, 1)


def to_nf4(slab: torch.Tensor) -> Parts:
    blocks = slab.reshape(-1, 64)
    largest = blocks.abs().amax(-1)
    codes = nearest(blocks / largest[:, None], CODEBOOK).reshape(-1, 2)
    state = json.dumps({"quant_type": "nf4", "blocksize": 64, "shape": [SLAB * SLABS, COLUMNS]})
    return {
        "weight": stacked(codes[:, :1] << 4 | codes[:, 1:]),
        "weight.absmax": stacked(largest),
        "weight.quant_map": CODEBOOK,
        "weight.quant_state.bitsandbytes__nf4": torch.tensor(list(state.encode())).byte(),
    }


def from_nf4(parts: Parts) -> torch.Tensor:
    codes = torch.cat([parts["weight"] >> 4, parts["weight"] & 15], -1)
    return parts["weight.quant_map"][codes.int()].reshape(-1, 64) * parts["weight.absmax"][:, None]


def to_mlx(slab: torch.Tensor) -> Parts:
    codes, scales, zeros = affine(slab, 64)
    return {
        "weight": stacked(to_words(codes)).view(torch.uint32),
        "scales": stacked(scales).bfloat16(),
        "biases": stacked(-zeros * scales).bfloat16(),
    }


def from_mlx(parts: Parts) -> torch.Tensor:
    codes = from_words(parts["weight"].view(torch.int32)).reshape(-1, 64)
    return codes * parts["scales"].float().reshape(-1, 1) + parts["biases"].float().reshape(-1, 1)


def to_gptq(slab: torch.Tensor, shuffled: bool = False) -> Parts:
    order = torch.randperm(COLUMNS) if shuffled else torch.arange(COLUMNS)
    codes, scales, zeros = affine(slab[:, order], 128)
    return {
        "qweight": stacked(to_words(codes[:, order.argsort()])).T,
        "qzeros": to_words(stacked(zeros - 1).T),
        "scales": stacked(scales).T.half(),
        "g_idx": (order.argsort() // 128).int(),
    }


def from_gptq(parts: Parts) -> torch.Tensor:
    codes = (parts["qweight"][:, None] >> IN_ORDER[:, None] & 15).flatten(0, 1)
    zeros, groups = from_words(parts["qzeros"]) + 1, parts["g_idx"]
    return ((codes - zeros[groups]) * parts["scales"].float()[groups]).T


def to_awq(slab: torch.Tensor) -> Parts:
    codes, scales, zeros = affine(slab, 128)
    return {
        "qweight": to_words(codes.T, AWQ_ORDER).repeat(1, SLABS),
        "qzeros": to_words(zeros.T, AWQ_ORDER).repeat(1, SLABS),
        "scales": stacked(scales).T.half(),
    }


def from_awq(parts: Parts) -> torch.Tensor:
    codes = from_words(parts["qweight"], AWQ_ORDER).unflatten(0, (-1, 128))
    zeros = from_words(parts["qzeros"], AWQ_ORDER)
    return ((codes - zeros[:, None]) * parts["scales"].float()[:, None]).flatten(0, 1).T


@dataclass
class Scheme:
    quantise: Callable[[torch.Tensor], Parts]
    dequantise: Callable[[Parts], torch.Tensor]
    settings: dict[str, object]


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
SCHEMES = {
    "fp8": Scheme(to_fp8, from_fp8, {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "nvfp4": Scheme(to_nvfp4, from_nvfp4, {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
    "nf4": Scheme(to_nf4, from_nf4, {"quant_method": "bitsandbytes"}),
    "mlx": Scheme(to_mlx, from_mlx, {"bits": 4, "group_size": 64}),
    "gptq": Scheme(to_gptq, from_gptq, GPTQ),
    "gptq_shuffled": Scheme(lambda slab: to_gptq(slab, True), from_gptq, GPTQ | {"desc_act": True}),
    "awq": Scheme(to_awq, from_awq, GPTQ | {"quant_method": "awq"}),
}


def save_layers(path: Path, parts: Parts, layers: int) -> None:
    raw = {name: part.contiguous().flatten().view(torch.uint8) for name, part in parts.items()}
    header, end = {}, 0
    for layer in range(layers):
        for name, part in parts.items():
            begin, end = end, end + len(raw[name])
            entry = {"dtype": DTYPES[part.dtype], "shape": part.shape, "data_offsets": [begin, end]}
            header[f"l.{layer}.up.{name}"] = entry
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _ in range(layers):
            for data in raw.values():
                file.write(data.numpy().data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=22, help="22 are 2 GB of BF16")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    slab = (torch.randn(SLAB, COLUMNS) * 0.02).bfloat16()
    for name, scheme in SCHEMES.items():
        folder = arguments.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps({"quantization_config": scheme.settings}))
        save_layers(folder / "model.safetensors", scheme.quantise(slab.float()), arguments.layers)
    source = arguments.folder / "unquantised.safetensors"
    save_layers(source, {"weight": stacked(slab)}, arguments.layers)


if __name__ == "__main__":
    main()
