"""Whether an observation and an action are all that a step's outcome depends on.

If they are, an action's outcomes at a node are independent draws. Two things follow. An outcome
repeats the last one as often as chance has it. And it is no nearer to the last one that came after
the same two steps, which is as far back as a 3-step return would show.
"""

import math

from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.jit import inner_kernel
from rl_dropout.kernels.scaling import Doubles

MOST_DEVIATIONS = 5  # From what chance would give.
SLOTS = 1 << 16  # Outcomes are remembered by a hash. A collision only loses a comparison's power.

PAIR, EDGE, REWARD = range(3)  # Columns of an outcome. No outcome has the edge 0.
# The running sums, and then the episode's last two edges.
SURPLUS_REPEATS, VARIANCE, SURPLUS_NEARER, COMPARISONS, EARLIER, LATEST = range(6)


@inner_kernel
def has_failed(
    sums: Doubles, outcomes: Doubles, pair: int, edge: int, reward: float, chance: float
) -> bool:
    """After this step. `outcomes` has the last by two steps before, and then by node and action.

    `chance` is the share of this node and action's earlier tries that took this edge.
    """
    slot = derive(derive(int(sums[EARLIER]), int(sums[LATEST])), pair) % SLOTS
    alike, last = outcomes[slot], outcomes[SLOTS + pair]
    if last[EDGE]:
        sums[SURPLUS_REPEATS] += (last[EDGE] == edge) - chance
        sums[VARIANCE] += chance * (1 - chance)
        nearer = 1.0 * (alike[EDGE] == edge) - (last[EDGE] == edge)
        if not nearer:
            nearer = abs(last[REWARD] - reward) - abs(alike[REWARD] - reward)
        if nearer and alike[EDGE] and alike[PAIR] == pair:
            sums[SURPLUS_NEARER] += 1 if nearer > 0 else -1
            sums[COMPARISONS] += 1
    alike[PAIR], alike[EDGE], alike[REWARD] = pair, edge, reward
    last[EDGE], last[REWARD] = edge, reward
    sums[EARLIER], sums[LATEST] = sums[LATEST], edge
    has_order = abs(sums[SURPLUS_REPEATS]) > MOST_DEVIATIONS * math.sqrt(sums[VARIANCE] + 1)
    return bool(has_order or sums[SURPLUS_NEARER] > MOST_DEVIATIONS * math.sqrt(sums[COMPARISONS]))
