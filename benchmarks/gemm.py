"""Time pgemm beside torch, from Python, and write pytest-benchmark's JSON."""

import argparse
import json
import statistics
import time
from pathlib import Path

import pgemm
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="where to write the timings")
    parser.add_argument("-k", default="", help="run only the benchmarks whose name holds this text")
    args = parser.parse_args()
    gpu = pgemm.build_info().backend != "cpu"
    size, device = (512, "cuda") if gpu else (64, "cpu")
    wait = torch.cuda.synchronize if gpu else lambda: None
    a, b = torch.randn(2, size, size, device=device, dtype=torch.bfloat16)
    results = []
    for library in (pgemm, torch):
        name = f"bf16-{size}[{library.__name__}]"
        if args.k not in name:
            continue
        data = []
        for _ in range(31):
            start = time.perf_counter()
            for _ in range(50):
                library.matmul(a, b)
            wait()
            data.append((time.perf_counter() - start) / 50)
        data = data[1:]
        stats = {"median": statistics.median(data), "mean": statistics.fmean(data), "min": min(data), "data": data}
        results.append({"name": name, "stats": stats})
        print(f"{name}: {stats['median'] * 1e6:.2f} us")
    if args.json:
        args.json.write_text(json.dumps({"benchmarks": results}))


if __name__ == "__main__":
    main()
