"""The time to draw one frame of the window, with the overlays off and with all of them on.

It is the process's CPU time, so other work on the machine counts for little.
"""

import os
import statistics
import time

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "SDL_VIDEODRIVER": "dummy"}

from rl_dropout.cli.watch import OVERLAYS
from rl_dropout.viewer import window
from rl_dropout.viewer.frame import Frame
from rl_dropout.viewer.race import race
from rl_dropout.viewer.scene import Scene

FRAMES = 300
THREE = ["epsilon-greedy", "thompson", "coin-flips"]
# Policies, config, settings, and the steps after which the graph and the visits are full.
RACES = {
    "Forage, 2 agents": (THREE[:2], None, {}, 30_000),
    "Deep Sea of size 30, 3 agents": (THREE, "deep-sea", {"env_kwargs": {"size": 30}}, 3000),
    "MountainCar, 3 agents": (THREE, None, {"env": "MountainCar-v0"}, 3000),
    "Swing-up, 4 agents": ([*THREE, "noisy"], None, {"env": "rl_dropout/Swingup-v0"}, 3000),
    "FrozenLake 8 × 8, 3 agents": (THREE, None, {"env": "FrozenLake8x8-v1"}, 3000),
    "MiniGrid FourRooms, 3 agents": (THREE, None, {"env": "MiniGrid-FourRooms-v0"}, 1200),
}


def milliseconds(scene: Scene, overlays: set[str]) -> str:
    scene.overlays = overlays
    frame, times = Frame(scene, window.BUDGET, time.process_time), []
    for _ in range(FRAMES):
        scene.advance()
        started = time.process_time()
        frame.draw("240 steps/s", window.keys_of(frame.scene))
        times.append(1000 * (time.process_time() - started))
    return f"{statistics.median(times):.1f} ({statistics.quantiles(times, n=20)[-1]:.1f})"


def main() -> None:
    print("Milliseconds a frame: the median (and the 95th percentile).\n")
    print("| Race | No overlay | All three |\n|---|---|---|")
    for name, (policies, config, settings, steps) in RACES.items():
        with race(policies, config, settings, None) as running:
            for _ in range(steps):
                running.scene.advance()
            off, on = (milliseconds(running.scene, set(names)) for names in ((), OVERLAYS))
        print(f"| {name} | {off} | {on} |", flush=True)


if __name__ == "__main__":
    main()
