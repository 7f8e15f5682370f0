"""What counting coverage adds to a step of ε-greedy, the cheapest policy."""

import contextlib
import statistics
from unittest import mock

from timing import config_of, ours, rates_in_turns

from rl_dropout.training import start_or_resume
from rl_dropout.training.listeners.coverage import Coverage

if __name__ == "__main__":
    for env in ["rl_dropout/Forage-v0", "CartPole-v1", "MountainCar-v0"]:
        config = config_of(env=env, policy="epsilon-greedy")
        with contextlib.ExitStack() as closing:
            runs = {"with": ours(closing, config, 200)}
            with mock.patch.object(start_or_resume, "coverage_of", lambda *_: Coverage()):
                runs["without"] = ours(closing, config, 200)
            rates = rates_in_turns(runs, 200)
        ratios = [a / b for a, b in zip(rates["without"], rates["with"], strict=True)]
        print(f"{env}: {statistics.median(ratios) - 1:.1%}")
