"""Whether the next episode, or stretch of a long one, explores, returns, or is the policy's."""

import math
from dataclasses import dataclass

SMOOTHING = 0.3  # The weight of the latest rollout.
POWER = 1 / 3  # Novelty falls as 1 / √visits, and the share far more slowly.
TURNS_AFTER_NO_HELP = 8  # The policy's, after a rough graph's return earned no more than it.
CALM = 4  # The change in the policy's return, in typical rewards, that halves the share.


@dataclass
class Rollouts:
    max_share: float
    min_share: float
    rollout_steps: int

    is_exploring: bool = True
    is_returning: bool = False  # To the best reward found.
    turns_until_return: int = 1  # Of the policy.
    steps_owed: float = 0.0  # To the explorer.
    rollouts_owed: float = 0.0
    episode_steps: int = 0
    longest_episode: int = 0  # Of those that have ended.
    novelty_ahead: float = 1.0  # As the explorer expects it, where 1 is the most so far.
    return_change: float = 0.0  # The policy's, from rollout to rollout, in typical rewards.
    last_return: float | None = None
    usual_return: float = 0.0  # The policy's, smoothed,
    record: float = -math.inf  # and the last level at which that had clearly risen.
    all_steps: int = 0
    record_step: int = 0
    # Of this rollout:
    steps: int = 0
    earned: float = 0.0
    expected_sum: float = 0.0
    expected_count: int = 0

    @property
    def share(self) -> float:
        """The most that the explorer gets of the steps, and of the rollouts, which may be short.

        It is high while there is novelty to reach. It is low while the policy's return still
        moves, as the task network then needs the policy's own steps to correct its errors. It is
        high again if that return has not risen for most of the run.
        """
        wanted: float = self.max_share * max(self.novelty_ahead, 0) ** POWER
        calm = 1 / (1 + (self.return_change / CALM) ** 2)
        stalled = (1 - self.record_step / self.all_steps) ** 2 if self.all_steps else 0
        return max(self.min_share, wanted * max(calm, stalled))

    @property
    def longest_rollout(self) -> int:
        return max(self.rollout_steps, self.longest_episode)

    @property
    def is_unaided(self) -> bool:
        """Whether the policy is left in any loop, as it is early in its rollout.

        It learns from the loop, which may also be a corridor whose places look alike.
        """
        return not self.is_exploring and self.steps < self.rollout_steps

    def expect(self, novelty: float) -> None:
        self.expected_sum += novelty
        self.expected_count += 1

    def count_step(
        self,
        reward: float,
        ends_episode: bool,
        can_return: bool = False,
        trusts_returns: bool = False,
    ) -> None:
        self.steps += 1
        self.all_steps += 1
        self.episode_steps += 1
        self.earned += reward
        self.steps_owed += self.share
        if self.is_exploring:
            self.steps_owed -= 1
        if ends_episode:
            self.longest_episode = max(self.longest_episode, self.episode_steps)
            self.episode_steps = 0
        if ends_episode or self.steps >= self.longest_rollout:
            self._end_rollout(can_return, trusts_returns)

    def _end_rollout(self, can_return: bool, trusts_returns: bool) -> None:
        if self.expected_count:
            expected = self.expected_sum / self.expected_count
            self.novelty_ahead += SMOOTHING * (expected - self.novelty_ahead)
        if self.is_returning:
            is_help = trusts_returns or self.last_return is None or self.earned > self.last_return
            self.turns_until_return = 1 if is_help else TURNS_AFTER_NO_HELP
        elif not self.is_exploring:
            self.turns_until_return -= 1
            # Returns correct the task network too, so with them the explorer need not wait.
            last = self.last_return
            change = 0.0 if trusts_returns or last is None else abs(self.earned - last)
            self.return_change += SMOOTHING * (change - self.return_change)
            self.last_return = self.earned
            self.usual_return += (1 if last is None else SMOOTHING) * (
                self.earned - self.usual_return
            )
            if self.usual_return > self.record + self.return_change * SMOOTHING:
                self.record, self.record_step = self.usual_return, self.all_steps
        self.steps = self.expected_count = 0
        self.earned = self.expected_sum = 0.0
        self.rollouts_owed += self.share
        if self.is_exploring:
            self.rollouts_owed -= 1
        # At most one rollout is owed, so the explorer never makes up for lost time in a burst.
        self.steps_owed = min(self.steps_owed, self.longest_rollout)
        self.rollouts_owed = min(self.rollouts_owed, 1)
        self.is_exploring = self.steps_owed >= 0 and self.rollouts_owed >= 0
        self.is_returning = can_return and self.turns_until_return <= 0 and not self.is_exploring
