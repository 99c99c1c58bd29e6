"""remote.py CKPTEST QUANT OWNER/NAME: times a check against the Hub, beside curl's download.

QUANT is a local conversion of that repository, whose weights must be one model.safetensors. It
needs curl and GNU time.
"""

import argparse
import os
import subprocess
import time

ROUNDS = 7


def seconds_and_mib(command: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "--format=%M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("ckptest", "quant", "repository"):
        parser.add_argument(name)
    given = parser.parse_args()
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    source = f"hf://{given.repository}"
    jobs = {
        "curl": ["curl", "-fsSL", f"{hub}/{given.repository}/resolve/main/model.safetensors"],
        "ls": [given.ckptest, "ls", source],
        "check": [given.ckptest, "check", given.quant, "--source", source],
    }
    rounds = [{name: seconds_and_mib(job) for name, job in jobs.items()} for _ in range(ROUNDS)]
    medians = {name: sorted(each[name][0] for each in rounds)[ROUNDS // 2] for name in jobs}
    for name, seconds in medians.items():
        mib = max(each[name][1] for each in rounds)
        print(f"{name:6}{seconds:7.2f} s{seconds / medians['curl']:6.2f} x curl{mib:6.0f} MiB")


if __name__ == "__main__":
    main()
