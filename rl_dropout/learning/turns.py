"""Whose turn it is: the explorer's or the policy's."""

from dataclasses import dataclass

POWER, CALM, TB = 1 / 3, 2, 1
SMOOTHING = 0.3  # The weight of the latest turn.


@dataclass
class Turns:
    """The share bounds both the explorer's steps and its turns, which may be long or short."""

    max_share: float
    min_share: float
    turn_steps: int

    is_explorers: bool = True
    steps_owed: float = 0.0  # To the explorer.
    turns_owed: float = 0.0
    episode_steps: int = 0
    longest_episode: int = 0  # Of those that have ended.
    prospects: float = 1.0  # The novelty that the explorer expects, where 1 is the most so far.
    unrest: float = 0.0  # The change in the policy's return from turn to turn, in typical rewards.
    last_return: float | None = None
    # Of this turn:
    steps: int = 0
    expected: tuple[float, int] = (0.0, 0)  # A sum and a count.
    earned: float = 0.0

    @property
    def share(self) -> float:
        """High while there is novelty to reach, and the policy's own turns teach it nothing."""
        share: float = self.max_share * max(self.prospects, 0) ** POWER / (1 + self.unrest / CALM)
        return max(self.min_share, share)

    def expect(self, novelty: float) -> None:
        total, count = self.expected
        self.expected = total + novelty, count + 1

    def count_step(self, reward: float, ends_episode: bool) -> None:
        self.steps += 1
        self.episode_steps += 1
        self.earned += reward
        self.steps_owed += self.share - self.is_explorers
        if ends_episode:
            self.longest_episode = max(self.longest_episode, self.episode_steps)
            self.episode_steps = 0
        if ends_episode or self.steps >= max(self.turn_steps, self.longest_episode):
            self._end_turn()

    def _end_turn(self) -> None:
        total, count = self.expected
        if count:
            self.prospects += SMOOTHING * (total / count - self.prospects)
        if not self.is_explorers:
            if self.last_return is not None:
                self.unrest += SMOOTHING * (abs(self.earned - self.last_return) - self.unrest)
            self.last_return = self.earned
        self.steps, self.expected, self.earned = 0, (0.0, 0), 0.0
        # What it could not use is not saved up.
        self.steps_owed = min(self.steps_owed, max(self.turn_steps, self.longest_episode))
        self.turns_owed = min(self.turns_owed + self.share**TB - self.is_explorers, 1)
        self.is_explorers = self.steps_owed >= 0 and self.turns_owed >= 0
