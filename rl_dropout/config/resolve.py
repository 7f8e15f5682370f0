"""Which settings a run gets, and where each came from. No other file stacks layers."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rl_dropout.config.files import BASES, Arm, ConfigFile, base_settings
from rl_dropout.config.identity import conflicts
from rl_dropout.config.layers import Layer, Level, Table, merged
from rl_dropout.config.policies import find_policy
from rl_dropout.config.tree import SETTINGS, Config, flatten
from rl_dropout.config.user_code import name_of
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import task_named
from rl_dropout.errors import UserError
from rl_dropout.learning.policies import POLICIES, SUMMED_BONUS_DEFAULTS


@dataclass(frozen=True)
class Resolved:
    config: Config
    layers: tuple[Layer, ...]  # From the bottom.

    @functools.cached_property
    def sources(self) -> dict[str, Layer]:
        """For each setting, the highest layer that sets it."""
        return {name: layer for layer in self.layers for name in layer.settings}

    @property
    def asked(self) -> set[str]:
        """The settings that the user chose, as against our defaults and configs."""
        return {name for name, source in self.sources.items() if source.is_users}

    def up_to(self, level: Level) -> Config:
        """What the config would be without the layers above this level."""
        return _stacked([layer for layer in self.layers if layer.level <= level])

    def changed(self, **settings: Any) -> "Resolved":
        """With other values from the same sources."""
        return dataclasses.replace(self, config=self.config.replace(**settings))


def resolve(file: ConfigFile, flags: Mapping[str, Any], arm: Arm | None = None) -> Resolved:
    """Without an `arm` this is a lone run, which gets the file's table for its policy."""
    given = Layer(Level.FLAGS, "a flag or keyword", flatten(flags), is_shared=arm is not None)
    arm = arm or _lone_arm(file, given.settings, Config())
    above = [*file.layers, *arm.layers, given]
    for layer in above:  # A run's own config has it empty, beside its policy.
        if isinstance(fixed := layer.settings.get("fixed"), str) and not (
            fixed or "policy" in layer.settings
        ):
            raise UserError("fixed is empty. Name what to play, or leave it out.")

    chosen = _stacked(above)  # Its environment and its policy decide what lies beneath.
    task = task_named(chosen.env)
    base = file.base or task.config
    presets = _preset_layers(chosen.policy)
    presets = [*_bonus_layers([*presets, *above]), *presets]
    layers = (
        Layer(Level.BASE, f"the base {base}", base_settings(base), is_users=False),
        Layer(Level.TASK, _name_of(task), dict(task.defaults), is_users=False),
        *presets,
        *above,
    )
    config = _stacked(list(layers))
    if config.exploration.explores_by_members and config.policy in ("deep-thompson", "bootstrap"):
        raise UserError(
            f"{config.policy} is posterior sampling, which has no explorer. For an explorer that "
            "a Q-model's members drive, use the policy coin-flips."
        )
    return Resolved(config, layers)


def resolve_resumed(saved: Config, file: ConfigFile, flags: Table) -> Config:
    """A run's own settings take the place of all defaults, which may have changed since."""
    base: Table = {}
    if file.base:
        distance = {
            name: len(conflicts(saved, Config().replace(**base_settings(name)))) for name in BASES
        }
        is_its_own = distance[file.base] == min(distance.values())
        own = base_settings(file.base)
        base = {"steps": max(own["steps"], saved.steps)}
        if not is_its_own:  # These will be refused.
            base |= Config().replace(**own).tables()["learning"]
    arm = _lone_arm(file, flags, saved).settings if file.arms else {}
    return Config().replace(**merged(saved.flat(), base, file.settings, arm, flags))


def _lone_arm(file: ConfigFile, flags: Table, beneath: Config) -> Arm:
    chosen = Config().replace(**merged(beneath.flat(), file.settings, flags))
    return file.arm_for(chosen.policy) if chosen.is_dqn else Arm()


def _name_of(task: type[Task]) -> str:
    return f"the task {task.__name__.removesuffix('Task')}"


def _stacked(layers: list[Layer]) -> Config:
    return Config().replace(**merged(*(layer.settings for layer in layers)))


def _bonus_layers(above: list[Layer]) -> list[Layer]:
    """A bonus drives an explorer, and so never reaches the score, unless that is turned off."""
    is_a_runs_own = any(layer.settings.keys() == SETTINGS.keys() for layer in above)
    if (bonus := _stacked(above).exploration.bonus) == "none" or is_a_runs_own:
        return []
    layer = Layer(Level.PRESET, "a bonus", {"explorer": True}, is_users=False)
    if _stacked([layer, *above]).exploration.explorer:
        return [layer]
    summed = SUMMED_BONUS_DEFAULTS.get(name_of(bonus), {})
    return [Layer(Level.PRESET, "a bonus without an explorer", summed, is_users=False)]


def _preset_layers(policy: Any) -> list[Layer]:
    """A policy's `defaults`, over those of the classes that it descends from."""
    source, layers = find_policy(policy), []
    owners = source.__mro__ if isinstance(source, type) else (source, *type(source).__mro__)
    built_in = [kind for each in POLICIES.values() for kind in each.__mro__]
    for owner in reversed(owners):
        defaults, name = vars(owner).get("defaults", {}), f"{name_of(owner)}.defaults"
        try:
            if not isinstance(defaults, Mapping) or {"policy", "env", "seed"} & defaults.keys():
                raise UserError("Give a dict of settings, without policy, env or seed.")
            Config().replace(**defaults)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        layers.append(Layer(Level.PRESET, name, flatten(defaults), owner not in built_in))
    return layers
