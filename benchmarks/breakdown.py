"""Where a step's time goes, by sampling the stack. It needs Linux or macOS."""

import collections
import contextlib
import signal
from types import FrameType

from timing import Pictures, config_of, ours

RUNS = {
    "`paper`": ({}, 200_000),
    "CartPole": ({"env": "CartPole-v1", "policy": "epsilon-greedy"}, 200_000),
    "Breakout": ({"env": "MinAtar/Breakout-v1", "policy": "epsilon-greedy"}, 100_000),
    "A picture": ({"env": Pictures, "policy": "epsilon-greedy"}, 3000),
}
# A sample belongs to the innermost of these functions that is running.
PARTS = {
    "The update": ("CompiledLearner.update", "TorchLearner.update"),
    "The environment": ("GymWorld.step", "GymWorld.reset"),
    "The acting pass": ("View._values",),
    "The policy, around that pass": ("Agent.choose",),
    "Drawing and scaling a batch": ("Trainer.learn",),
    "Storing the step, and fitting the scales": ("Trainer.observe",),
    "Checking and encoding": ("Agent.observe", "Agent.set_observation"),
    "The loop": ("play",),
    "Listeners and logs": ("Session.__iter__",),
}
PART_OF = {function: part for part, functions in PARTS.items() for function in functions}


def shares(settings: dict, steps: int) -> dict[str, float]:
    samples: collections.Counter[str] = collections.Counter()

    def sample(_: int, frame: FrameType | None) -> None:
        while frame and frame.f_code.co_qualname not in PART_OF:
            frame = frame.f_back
        if frame:
            samples[PART_OF[frame.f_code.co_qualname]] += 1

    with contextlib.ExitStack() as closing:
        take_steps = ours(closing, config_of(**settings), steps)
        signal.signal(signal.SIGPROF, sample)
        signal.setitimer(signal.ITIMER_PROF, 0.005, 0.005)
        take_steps()
        signal.setitimer(signal.ITIMER_PROF, 0)
    return {part: samples[part] / samples.total() for part in PARTS}


if __name__ == "__main__":
    columns = [shares(*run) for run in RUNS.values()]
    print("| Part |", *(f"{name} |" for name in RUNS))
    for part in PARTS:
        print(f"| {part} |", *(f"{column[part]:.0%} |" for column in columns))
