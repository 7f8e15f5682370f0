"""The time to draw one frame of the race, late in a run, when the graph is at its fullest."""

import statistics
import time

from rl_dropout.viewer import shows, window
from rl_dropout.viewer.frame import Frame

FRAMES, STEPS_BEFORE = 300, 30_000


def main() -> None:
    with shows.race(["thompson", "epsilon-greedy"], None, {}, None) as training:
        scene = shows.training_scene(training)
        for _ in range(STEPS_BEFORE):
            scene.advance()
        frame, times = Frame(scene), []
        for _ in range(FRAMES):
            scene.advance()
            started = time.perf_counter()
            frame.draw("240 steps/s", window.KEYS)
            times.append(1000 * (time.perf_counter() - started))
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    share = median * window.FRAMES_PER_SECOND / 1000
    print(f"A frame takes {median:.1f} ms (95% within {slow:.1f} ms): {share:.0%} of one at 60 Hz.")


if __name__ == "__main__":
    main()
