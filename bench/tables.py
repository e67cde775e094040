"""The benchmark's figures, as Markdown."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Result:
    workload: str
    is_quantised: bool
    turns: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # By runtime.
    failures: dict[str, str] = field(default_factory=dict)
    flops: float = 0
    peak_gflops: float = 0  # The best that was measured between the turns.

    def has(self, runtime: str) -> bool:
        return runtime in self.turns and runtime not in self.failures

    def median(self, runtime: str, key: str) -> float:
        return float(statistics.median(turn[key] for turn in self.turns[runtime]))

    def speed_ratio(self, runtimes: list[str]) -> float | None:
        """The first runtime's speed over that of the fastest other."""
        ours, *peers = runtimes
        times = [self.median(peer, "run_ms") for peer in peers if self.has(peer)]
        return min(times) / self.median(ours, "run_ms") if times and self.has(ours) else None


def print_table(title: str, head: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def cells(result: Result, runtimes: list[str], cell: Callable[[Result, str], str]) -> list[str]:
    return [result.workload, *(cell(result, r) if result.has(r) else "" for r in runtimes)]


def time_cell(result: Result, runtime: str) -> str:
    times = [turn["run_ms"] for turn in result.turns[runtime]]
    median = statistics.median(times)
    return f"{median:.4g} ± {(max(times) - min(times)) / 2 / median:.0%}"


def start_cell(result: Result, runtime: str) -> str:
    figures = (result.median(runtime, key) for key in ("first_result_ms", "peak_mib"))
    return " / ".join(f"{figure:.0f}" for figure in figures)


def print_tables(results: list[Result], runtimes: list[str]) -> None:
    rows = []
    peak_gflops = max(result.peak_gflops for result in results)
    for result in results:
        ratio = result.speed_ratio(runtimes)
        peak = result.has(runtimes[0]) and result.flops and result.flops / peak_gflops / 1e6
        share = f"{peak / result.median(runtimes[0], 'run_ms'):.0%}" if peak else ""
        rows.append([*cells(result, runtimes, time_cell), f"{ratio:.2f}" if ratio else "", share])
    head = ["Model", *runtimes]
    title = "Milliseconds for a run: the median of the turns ± half their range"
    print_table(title, [*head, "Against the fastest peer", "Of the FMA peak"], rows)

    ratios = [r.speed_ratio(runtimes) for r in results if not r.is_quantised]
    if known := [ratio for ratio in ratios if ratio]:
        mean = statistics.geometric_mean(known)
        print(f"\nGeometric mean of the {len(known)} f32 ratios: {mean:.2f}")
    if peak_gflops:
        print(
            f"\nThe FMA peak is {peak_gflops:.0f} GFLOP/s, the best of all that this run measured."
        )
    title = "Milliseconds from the file to the first result, compiling included / peak MiB"
    print_table(title, head, [cells(result, runtimes, start_cell) for result in results])

    versions = {r: turns[0]["version"] for result in results for r, turns in result.turns.items()}
    print("\n" + ", ".join(f"{runtime} {version}" for runtime, version in versions.items()))
    for result in results:
        for runtime, reason in result.failures.items():
            print(f"{runtime} failed on {result.workload}: {reason}")
