"""`predict` against a Python loop of passes, on the UCI network."""

import statistics
import time
import timeit
from functools import partial

import torch
from torch import nn

from rl_dropout.uncertainty import predict

SIZES = [(10, 1000), (100, 1000), (1000, 100), (10_000, 30), (100_000, 10)]
ROUNDS = 7


@torch.no_grad()
def loop(model: nn.Module, x: torch.Tensor, passes: int) -> torch.Tensor:
    return torch.stack([model(x) for _ in range(passes)])


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Dropout(0.05), nn.Linear(13, 50), nn.ReLU(), nn.Dropout(0.05), nn.Linear(50, 1)
    )
    print(f"Medians of {ROUNDS} interleaved rounds, in CPU time on one thread\n")
    print("| Rows | Passes | Loop (ms) | predict (ms) | Ratio |\n|---|---|---|---|---|")
    for rows, passes in SIZES:
        calls = [partial(way, model, torch.randn(rows, 13), passes) for way in (loop, predict)]
        timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
        rounds = [[timer.timeit(1) for timer in timers] for _ in range(1 + ROUNDS)]
        slow, fast = (1000 * statistics.median(times[1:]) for times in zip(*rounds, strict=True))
        print(f"| {rows:,} | {passes:,} | {slow:.1f} | {fast:.1f} | {slow / fast:.1f}× |")


if __name__ == "__main__":
    main()
