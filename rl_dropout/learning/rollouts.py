"""Whether the next episode, or stretch of a long one, explores, returns, or is the policy's."""

from dataclasses import dataclass

SMOOTHING = 0.3  # The weight of the latest rollout.
POWER = 1 / 3  # Novelty falls as 1 / √visits, and the share far more slowly.
CALM = 4  # The change in the policy's return, in typical rewards, that halves the share.


@dataclass
class Rollouts:
    max_share: float
    min_share: float
    rollout_steps: int

    is_exploring: bool = True
    is_returning: bool = False  # To the best reward found.
    is_return_due: bool = False  # Returns take turns with the policy.
    steps_owed: float = 0.0  # To the explorer.
    rollouts_owed: float = 0.0
    episode_steps: int = 0
    longest_episode: int = 0  # Of those that have ended.
    novelty_ahead: float = 1.0  # As the explorer expects it, where 1 is the most so far.
    return_change: float = 0.0  # The policy's, from rollout to rollout, in typical rewards.
    last_return: float | None = None
    # Of this rollout:
    steps: int = 0
    earned: float = 0.0
    expected_sum: float = 0.0
    expected_count: int = 0

    @property
    def share(self) -> float:
        """The most that the explorer gets of the steps, and of the rollouts, which may be short.

        It is high while there is novelty to reach. It is low while the policy's return still
        moves, as the task network then needs the policy's own steps to correct its errors.
        """
        wanted: float = self.max_share * max(self.novelty_ahead, 0) ** POWER
        return max(self.min_share, wanted / (1 + (self.return_change / CALM) ** 2))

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

    def count_step(self, reward: float, ends_episode: bool, can_return: bool = False) -> None:
        self.steps += 1
        self.episode_steps += 1
        self.earned += reward
        self.steps_owed += self.share
        if self.is_exploring:
            self.steps_owed -= 1
        if ends_episode:
            self.longest_episode = max(self.longest_episode, self.episode_steps)
            self.episode_steps = 0
        if ends_episode or self.steps >= self.longest_rollout:
            self._end_rollout(can_return)

    def _end_rollout(self, can_return: bool) -> None:
        if self.expected_count:
            expected = self.expected_sum / self.expected_count
            self.novelty_ahead += SMOOTHING * (expected - self.novelty_ahead)
        if not self.is_exploring:
            self.is_return_due = not self.is_returning
        if not (self.is_exploring or self.is_returning):
            # Returns correct the task network too, so with them the explorer need not wait.
            last = self.last_return
            change = 0.0 if can_return or last is None else abs(self.earned - last)
            self.return_change += SMOOTHING * (change - self.return_change)
            self.last_return = self.earned
        self.steps = self.expected_count = 0
        self.earned = self.expected_sum = 0.0
        self.rollouts_owed += self.share
        if self.is_exploring:
            self.rollouts_owed -= 1
        # At most one rollout is owed, so the explorer never makes up for lost time in a burst.
        self.steps_owed = min(self.steps_owed, self.longest_rollout)
        self.rollouts_owed = min(self.rollouts_owed, 1)
        self.is_exploring = self.steps_owed >= 0 and self.rollouts_owed >= 0
        self.is_returning = can_return and self.is_return_due and not self.is_exploring
