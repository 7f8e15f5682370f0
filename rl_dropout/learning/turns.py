"""Whether the explorer or the policy takes the next episode, or stretch of a long one."""

from dataclasses import dataclass

SMOOTHING = 0.3  # The weight of the latest turn.
POWER = 1 / 3  # Novelty falls as 1 / √visits, and the share far more slowly.
CALM = 4  # The change in the policy's return, in typical rewards, that halves the share.


@dataclass
class Turns:
    max_share: float
    min_share: float
    turn_steps: int

    is_explorers: bool = True
    steps_owed: float = 0.0  # To the explorer.
    turns_owed: float = 0.0
    episode_steps: int = 0
    longest_episode: int = 0  # Of those that have ended.
    novelty_ahead: float = 1.0  # As the explorer expects it, where 1 is the most so far.
    return_change: float = 0.0  # The policy's, from turn to turn, in typical rewards.
    last_return: float | None = None
    # Of this turn:
    steps: int = 0
    earned: float = 0.0
    expected_sum: float = 0.0
    expected_count: int = 0

    @property
    def share(self) -> float:
        """The most that the explorer gets of the steps, and of the turns, which may be short.

        It is high while there is novelty to reach. It is low while the policy's return still
        moves, as the task network then needs the policy's own steps to correct its errors.
        """
        wanted: float = self.max_share * max(self.novelty_ahead, 0) ** POWER
        return max(self.min_share, wanted / (1 + (self.return_change / CALM) ** 2))

    @property
    def longest_turn(self) -> int:
        return max(self.turn_steps, self.longest_episode)

    @property
    def is_unaided(self) -> bool:
        """Whether the policy is left in any loop, as it is early in its turn.

        It learns from the loop, which may also be a corridor whose places look alike.
        """
        return not self.is_explorers and self.steps < self.turn_steps

    def expect(self, novelty: float) -> None:
        self.expected_sum += novelty
        self.expected_count += 1

    def count_step(self, reward: float, ends_episode: bool) -> None:
        self.steps += 1
        self.episode_steps += 1
        self.earned += reward
        self.steps_owed += self.share
        if self.is_explorers:
            self.steps_owed -= 1
        if ends_episode:
            self.longest_episode = max(self.longest_episode, self.episode_steps)
            self.episode_steps = 0
        if ends_episode or self.steps >= self.longest_turn:
            self._end_turn()

    def _end_turn(self) -> None:
        if self.expected_count:
            expected = self.expected_sum / self.expected_count
            self.novelty_ahead += SMOOTHING * (expected - self.novelty_ahead)
        if not self.is_explorers:
            if self.last_return is not None:
                change = abs(self.earned - self.last_return)
                self.return_change += SMOOTHING * (change - self.return_change)
            self.last_return = self.earned
        self.steps = self.expected_count = 0
        self.earned = self.expected_sum = 0.0
        self.turns_owed += self.share
        if self.is_explorers:
            self.turns_owed -= 1
        # What one bound kept it from taking is not saved up under the other.
        self.steps_owed = min(self.steps_owed, self.longest_turn)
        self.turns_owed = min(self.turns_owed, 1)
        self.is_explorers = self.steps_owed >= 0 and self.turns_owed >= 0
