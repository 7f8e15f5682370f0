"""The revision of each built-in algorithm. Runs of different revisions are never pooled.

Raise one whenever its algorithm changes. `tests/learning/test_revisions.py` fails until you do.
"""

REVISION_OF = {
    "learner": 6,  # With the Q-models, replay and scales. Formats 1 to 3 count as 1 to 3.
    "explorer": 5,
    "count bonus": 3,
    "rnd bonus": 2,
    "noveld bonus": 2,
    "constant bonus": 1,
    "boltzmann": 1,
    "bootstrap": 2,
    "coin-flips": 1,
    "count": 1,
    "deep-thompson": 2,
    "epsilon-greedy": 1,
    "ez-greedy": 1,
    "greedy": 1,
    "linear-thompson": 1,
    "linear-ucb": 1,
    "neural-linear": 1,
    "noisy": 1,
    "noveld": 1,
    "placebo": 1,
    "rnd": 1,
    "thompson": 1,
    "ucb": 1,
}
