"""Writes bundle/, the evidence for an imaginary release of a kernel, and its SHA256SUMS.

The object, its disassembly and its IR are really compiled, by clang 14. Every timing, error, tensor
digest and profile is made up.
"""

import gzip
import hashlib
import json
import math
import random
import shutil
import subprocess
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
BUNDLE = HERE / "bundle"
VARIANTS = ("scalar", "vector")
LIMITS = {"atol": 1e-5, "rtol": 1e-5}
CONTROLS = {"clock": "monotonic", "threads": 4, "lanes": 8}

Json = dict[str, Any]

KERNEL = b"""
typedef float lanes __attribute__((vector_size(32), aligned(4)));
void finish_row(const lanes* sums, float* out);

void sum_of_squares(const lanes* row, long vectors, float* out) {
  lanes sums[16] = {0};
  lanes even = {0}, odd = {0};
#pragma nounroll
  for (long i = 0; i < vectors; i += 2) {
    even += row[i] * row[i];
    odd += row[i + 1] * row[i + 1];
  }
  sums[0] = even;
  sums[1] = odd;
  finish_row(sums, out);
}
"""

PROFILES = {
    "scalar": {"sum_of_squares_scalar": 71.5, "scale_row": 22.0, "dispatch": 6.5},
    "vector": {"scale_row": 52.5, "sum_of_squares": 31.0, "dispatch": 16.5},
}


def write(name: str, content: bytes | str | Json) -> None:
    if isinstance(content, dict):
        content = json.dumps(content, indent=1) + "\n"
    data = content.encode() if isinstance(content, str) else content
    path = BUNDLE / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def made_up_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def self_check(shape: list[int]) -> Json:
    return {"passes": 2, "values": math.prod(shape), "guard_values": 16} | LIMITS


def made_up_result(shape: list[int], variant: str) -> Json:
    result: Json = {"backend": "cpu", "precision": "fp32", "fast_math": False, "reduction": "tree"}
    result |= CONTROLS | {"shape": shape, "repetitions": 200, "self_check": self_check(shape)}
    result["compile_ms"] = round(random.uniform(40, 60), 1)
    typical = math.prod(shape) / (1000 if variant == "scalar" else 1500)
    for metric, overhead in (("throughput_us", 0), ("latency_us", 3)):
        result[metric] = [round(overhead + typical * random.uniform(1, 1.1), 3) for _ in range(5)]
        result[f"{metric}_median"] = median(result[metric])
    return result


def made_up_run(cohort: str, workload: str, shape: list[int], round_: int, variant: str) -> Json:
    run: Json = {"workload": workload, "round": round_, "variant": variant}
    if cohort == "long_rows" and variant == "scalar":
        return run | {"exit_code": 124, "error": "timed out after 60 s"}
    result = made_up_result(shape, variant)
    write(f"{cohort}/raw/{workload}.{round_}.{variant}.json", result)
    return run | {
        "exit_code": 0,
        "inputs_sha256": [made_up_digest(workload, name) for name in ("x", "weight")],
        "output_sha256": made_up_digest(workload, variant),
        "oracle": {"values": math.prod(shape), "max_abs_error": 2e-6} | LIMITS,
        "result": result,
    }


def summary_of(runs: list[Json]) -> Json:
    timed = {(run["round"], run["variant"]): run["result"] for run in runs if "result" in run}
    speedups = [
        result["throughput_us_median"] / timed[round_, "vector"]["throughput_us_median"]
        for (round_, variant), result in timed.items()
        if variant == "scalar" and (round_, "vector") in timed
    ]
    medians = {
        variant: {key: median(result[key] for result in results) for key in keys}
        for keys in [("throughput_us_median", "latency_us_median", "compile_ms")]
        for variant in VARIANTS
        if (results := [result for (_, name), result in timed.items() if name == variant])
    }
    return {
        "complete_pairs": len(speedups),
        "speedups": speedups,
        "median_speedup": median(speedups) if speedups else None,
        "variants": medians,
    }


def write_cohort(cohort: str, rounds: int, shapes: list[list[int]]) -> None:
    workloads = {f"rmsnorm_{rows}x{columns}": [rows, columns] for rows, columns in shapes}
    runs = [
        made_up_run(cohort, workload, shape, round_, variant)
        for workload, shape in workloads.items()
        for round_ in range(rounds)
        for variant in (VARIANTS if round_ % 2 == 0 else reversed(VARIANTS))
    ]
    protocol: Json = {"scope": "whole_call", "binaries_unchanged": True}
    protocol |= CONTROLS | {"samples": 5, "sample_ms": 20, "warmup_ms": 200}
    summaries = {
        workload: summary_of([run for run in runs if run["workload"] == workload])
        for workload in workloads
    }
    report = {"note": "Every timing here is made up.", "protocol": protocol, "rounds": rounds}
    write(
        f"{cohort}/report.json",
        report | {"workloads": workloads, "runs": runs, "summaries": summaries},
    )


def write_kernel() -> None:
    clang = ["clang", "--target=x86_64-linux-gnu", "-O2", "-mavx2", "-mfma", "-fno-ident"]
    clang += ["-fno-discard-value-names", "-x", "c", "-", "-o", "-"]
    code = subprocess.check_output([*clang, "-c"], input=KERNEL)
    objdump = ["llvm-objdump", "-d", "--no-show-raw-insn", "--symbolize-operands", "-"]
    write("kernel/kernel.o.gz", code)
    write("kernel/kernel.asm.gz", subprocess.check_output(objdump, input=code))
    write(
        "kernel/kernel.ll.gz", subprocess.check_output([*clang, "-S", "-emit-llvm"], input=KERNEL)
    )
    write("kernel/self_check.json", self_check([64, 256]))
    for variant, shares in PROFILES.items():
        lines = "".join(f"{share:5.1f}%  {symbol}\n" for symbol, share in shares.items())
        write(f"kernel/{variant}.profile.txt", f"# A made-up profile, hottest first.\n{lines}")


def main() -> None:
    random.seed(7)
    shutil.rmtree(BUNDLE, ignore_errors=True)
    write_cohort("short_rows", 2, [[17, 96], [64, 256]])
    write_cohort("long_rows", 1, [[1024, 65536]])
    write_kernel()
    files = sorted(path for path in BUNDLE.rglob("*") if path.is_file())
    (HERE / "SHA256SUMS").write_text(
        "".join(
            f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(BUNDLE)}\n"
            for path in files
        )
    )


if __name__ == "__main__":
    main()
