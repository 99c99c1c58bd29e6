"""peers.py BENCH FOLDER: times other ways to do ckptest's jobs, each beside ckptest itself.

BENCH is the ckptest_bench program. Each peer runs in a process of its own, so that its peak memory
is its own; imports are not timed. Set GGML_LIBRARY to libggml-base.so to include libggml.
"""

import argparse
import ctypes
import functools
import json
import multiprocessing
import os
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

Work = Callable[[], object]


def bf16_blocks(path: str) -> Iterator[tuple[str, np.ndarray]]:
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        for name in sorted(header.keys() - {"__metadata__"}):
            begin, end = header[name]["data_offsets"]
            for at in range(begin, end, 1 << 19):
                raw = os.pread(file.fileno(), min(1 << 19, end - at), start + at)
                yield name, (np.frombuffer(raw, np.uint16).astype(np.uint32) << 16).view(np.float32)


def numpy_near() -> Work:
    def work() -> object:
        sums: dict[str, np.ndarray] = {}
        pairs = zip(bf16_blocks("b.safetensors"), bf16_blocks("a.safetensors"), strict=True)
        largest = 0.0
        for (name, a), (_, r) in pairs:
            d = a - r
            largest = max(largest, float(np.abs(d).max()))
            sums[name] = sums.get(name, np.zeros(4)) + [d @ d, a @ a, r @ r, a @ r]
        return sums, largest

    return work


def torch_near() -> Work:
    from safetensors.torch import load_file

    def work() -> object:
        actual, reference = load_file("b.safetensors"), load_file("a.safetensors")
        figures = []
        for name, stored in actual.items():
            a, r = stored.float().flatten(), reference[name].float().flatten()
            d = a - r
            figures.append((d.norm() / r.norm(), a @ r / a.norm() / r.norm(), d.abs().max()))
        return figures

    return work


def torch_dequantise(scheme: str) -> Work:
    from safetensors.torch import load_file
    from schemes import SCHEMES

    def work() -> object:
        stored = load_file(f"{scheme}/model.safetensors")
        figures = []
        for name, reference in load_file("unquantised.safetensors").items():
            stem = name.removesuffix("weight")
            parts = {k.removeprefix(stem): v for k, v in stored.items() if k.startswith(stem)}
            a, r = SCHEMES[scheme].dequantise(parts).flatten(), reference.float().flatten()
            d = a - r
            figures.append((d.norm() / r.norm(), a @ r / a.norm() / r.norm(), d.abs().max()))
            assert figures[-1][0] < 0.15
        return figures

    return work


def torch_adamw() -> Work:
    from safetensors.torch import load_file

    def work() -> object:
        before, grads, after = (load_file(f"{s}.safetensors") for s in ("before", "grads", "after"))
        errors = []
        for name, stored in before.items():
            p, g = stored.double(), grads[name].double()
            update = -1e-3 * (g / (g.abs() + 1e-8) + 0.01 * p)
            errors.append((after[name].double() - p - update).norm() / update.norm())
        return errors

    return work


def torch_logits(suffix: str) -> Work:
    from safetensors.torch import load_file

    def work() -> object:
        a, r = (load_file(f"{stem}_logits{suffix}.safetensors")["logits"] for stem in "ba")
        q, p = a.float().log_softmax(-1), r.float().log_softmax(-1)
        kl = (p.exp() * (p - q)).sum(-1)
        return kl.mean(), kl.max(), (a.argmax(-1) == r.argmax(-1)).float().mean()

    return work


def torch_stable_rank() -> Work:
    import torch
    from safetensors.torch import load_file

    return lambda: torch.linalg.svdvals(load_file("square.safetensors")["w"].double())


def openssl_sha256() -> Work:
    return lambda: subprocess.check_output(["openssl", "dgst", "-sha256", "a.safetensors"])


def ggml_validate() -> Work:
    import gguf

    validate = ctypes.CDLL(os.environ["GGML_LIBRARY"]).ggml_validate_row_data
    validate.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t]
    validate.restype = ctypes.c_bool

    def work() -> None:
        def check(tensor: gguf.ReaderTensor) -> bool:
            return bool(validate(tensor.tensor_type, tensor.data.ctypes.data, tensor.n_bytes))

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            assert all(pool.map(check, gguf.GGUFReader("q.gguf").tensors))

    return work


# The peer, ckptest's job, and how many rounds to take the best of.
PEERS: list[tuple[Callable[[], Work], str, int]] = [
    (numpy_near, "near", 2),
    (torch_near, "near", 2),
    *(
        (functools.partial(torch_dequantise, scheme), f"near_{scheme}", 1)
        for scheme in ("fp8", "nvfp4", "nf4", "mlx", "gptq", "gptq_shuffled", "awq")
    ),
    (torch_adamw, "adamw", 1),
    *((functools.partial(torch_logits, end), f"logits{end}", 2) for end in ("", "_bf16")),
    (torch_stable_rank, "stable_rank", 1),
    (openssl_sha256, "lock_of", 2),
    (openssl_sha256, "matches_lock", 2),
    (ggml_validate, "scales_finite", 5),
]


def best_time_and_peak(prepare: Callable[[], Work], rounds: int) -> tuple[float, float]:
    work, best = prepare(), float("inf")
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
    return best, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=lambda text: Path(text).resolve())
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    os.chdir(arguments.folder)
    for prepare, job, rounds in PEERS:
        if prepare is ggml_validate and "GGML_LIBRARY" not in os.environ:
            continue
        command = [arguments.bench, f"--benchmark_filter=^{job}/", "--benchmark_format=json", "."]
        report = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        if not report.strip():
            print(f"{job:18} is left out: its files have not been made")
            continue
        ours = json.loads(report)["benchmarks"][0]["real_time"] / 1000
        with multiprocessing.Pool(1) as pool:
            theirs, peak = pool.apply(best_time_and_peak, (prepare, rounds))
        peer = getattr(prepare, "func", prepare).__name__
        print(
            f"{job:18} {ours:6.3f} s   {peer:18} {theirs:7.3f} s {peak:6.0f} MiB"
            f"   {theirs / ours:5.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
