"""Time pgemm beside torch, from Python, in short alternating rounds. Writes pytest-benchmark's JSON.

python benchmarks/gemm.py --json timings.json   # the quick set, which the perf check runs
python benchmarks/gemm.py --full -k split       # large sizes and more shapes; needs a GPU
"""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import pgemm
import torch
from gemm_cases import CPU, FULL, QUICK

ROUND_SECONDS = 0.002


def time_round(call: Callable[[], object], calls: int, wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    wait()
    return (time.perf_counter() - start) / calls


def calls_per_round(seconds: float) -> int:
    return max(3, round(ROUND_SECONDS / seconds))


def measure(calls: dict[str, Callable[[], object]], rounds: int, wait: Callable[[], None]) -> dict[str, list[float]]:
    counts, data = {}, {name: [] for name in calls}
    for name, call in calls.items():
        time_round(call, 3, wait)
        rough = max(1, int(ROUND_SECONDS / min(time_round(call, 3, wait) for _ in range(3))))
        estimate = min(time_round(call, rough, wait) for _ in range(3))  # a pause in one must not shorten every round
        counts[name] = calls_per_round(estimate)
    for index in range(rounds):
        for name in sorted(calls, reverse=index % 2 == 1):  # neither side always meets a chip that the other warmed
            data[name].append(time_round(calls[name], counts[name], wait))
    return data


def summary(data: list[float]) -> dict[str, object]:
    spread = {"min": min(data), "max": max(data), "stddev": statistics.stdev(data)}
    return {
        "median": statistics.median(data),
        "mean": statistics.fmean(data),
        **spread,
        "rounds": len(data),
        "iterations": calls_per_round(statistics.median(data)),
        "data": data,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, help="where to write the timings")
    parser.add_argument(
        "-k", default="", help="run only the benchmarks whose name, CASE[pgemm] or CASE[torch], holds this"
    )
    parser.add_argument("--full", action="store_true", help="add the large sizes and the other shapes")
    parser.add_argument("--rounds", type=int, default=40)
    args = parser.parse_args()
    backend = pgemm.build_info().backend
    if backend != "cpu" and not torch.cuda.is_available():
        parser.exit(1, f"this is a {backend} build, and torch {torch.__version__} sees no GPU\n")
    if args.rounds < 2 or (args.full and backend == "cpu"):
        parser.error("--rounds must be 2 or more, and --full needs a GPU build")
    cases = CPU if backend == "cpu" else QUICK | FULL if args.full else QUICK
    wait = torch.cpu.synchronize if backend == "cpu" else torch.cuda.synchronize
    torch.set_num_threads(1)  # as many as pgemm's CPU backend has
    gc.disable()

    results = []
    for case, build in cases.items():
        wanted = [side for side in ("pgemm", "torch") if args.k in f"{case}[{side}]"]
        if not wanted:
            continue
        torch.manual_seed(0)
        pair = build("cpu" if backend == "cpu" else "cuda")
        data = measure({side: getattr(pair, side) for side in wanted}, args.rounds, wait)
        results += [{"name": f"{case}[{side}]", "group": case, "stats": summary(data[side])} for side in wanted]
        medians = {side: statistics.median(data[side]) for side in wanted}
        ratio = f"{medians['torch'] / medians['pgemm']:6.2f}x" if len(wanted) == 2 else ""
        print(f"{case:32}", *(f"{side} {t * 1e6:9.1f} us" for side, t in medians.items()), ratio, pair.note(medians))
    if not results:
        parser.error(f"no benchmark's name holds {args.k!r}")
    if args.json:
        machine = {"device": pgemm.device_info(-1 if backend == "cpu" else 0).name, "torch": torch.__version__}
        args.json.write_text(json.dumps({"machine_info": machine, "benchmarks": results}))


if __name__ == "__main__":
    main()
