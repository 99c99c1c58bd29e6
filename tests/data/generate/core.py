"""Writes tests/data/core: PyTorch's casts and views, and NumPy's figures for a tuned model."""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "core"
CASTS = {
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F8_E5M2FNUZ": torch.float8_e5m2fnuz,
    "F8_E8M0": torch.float8_e8m0fnu,
}


def write_casts() -> None:
    """For each type: values from below its subnormals to its largest, and ties between them."""
    tensors = {}
    for name, dtype in CASTS.items():
        info = torch.finfo(dtype)
        exponents = torch.empty(600).double().uniform_(np.log2(info.tiny) - 12, np.log2(info.max))
        values = exponents.exp2().float()
        coarse = (values.view(torch.int32) & -(1 << (22 + int(np.log2(info.eps))))).view(
            values.dtype
        )
        values = torch.cat([values, coarse])
        if name != "F8_E8M0":
            values *= torch.randint(2, values.shape) * 2 - 1
        tensors |= {f"wide.{name}": values, f"narrow.{name}": values.to(dtype)}
    save_file(tensors, FOLDER / "casts.safetensors")


def write_views() -> None:
    source = torch.randn(12, 5, 6).half()
    q, k, v = (part.flatten(0, 1) for part in source.reshape(2, 6, 5, 6).split([4, 1, 1], 1))
    views = {"source": source, "transposed": source.mT, "permuted": source.permute(2, 0, 1)}
    views |= {"sliced": source[:, 1:4], "q": q, "k": k, "v": v}
    save_file({n: t.contiguous().clone() for n, t in views.items()}, FOLDER / "views.safetensors")


def write_pair() -> None:
    base = {f"layers.{i}.weight": torch.randn(33, 65) * 0.02 for i in range(4)}
    noise = dict(zip(base, (1e-4, 0.01, 0.04, 2.0), strict=True))
    tuned = {n: (t + torch.randn_like(t) * 0.02 * noise[n]).bfloat16() for n, t in base.items()}
    save_file(base, FOLDER / "base.safetensors")
    save_file(tuned, FOLDER / "tuned.safetensors")

    def distance(names: list[str]) -> dict[str, float]:
        a, r = (
            np.concatenate([s[n].double().numpy().ravel() for n in names]) for s in (tuned, base)
        )
        return {
            "relerr": float(np.linalg.norm(a - r) / np.linalg.norm(r)),
            "cos": float(a @ r / np.linalg.norm(a) / np.linalg.norm(r)),
            "max_abs": float(np.abs(a - r).max()),
            "reference_norm": float(np.linalg.norm(r)),
        }

    named_bytes = b"".join(name.encode() + base[name].numpy().tobytes() for name in sorted(base))
    expected = {
        "tensors": {name: distance([name]) for name in base},
        "pooled": distance(list(base)),
        "base_sha256": hashlib.sha256(named_bytes).hexdigest(),
        "file_sha256": hashlib.sha256((FOLDER / "base.safetensors").read_bytes()).hexdigest(),
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    write_casts()
    write_views()
    write_pair()
