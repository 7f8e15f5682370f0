"""Our environments, and the tasks that say what is particular to an environment."""

import gymnasium

DEFAULT_ENV = "rl_dropout/Forage-v0"


def register_environments() -> None:
    gymnasium.register(DEFAULT_ENV, "rl_dropout.envs.forage.env:ForageEnv")
    gymnasium.register("rl_dropout/DeepSea-v0", "rl_dropout.envs.deep_sea:DeepSeaEnv")
    gymnasium.register("rl_dropout/Swingup-v0", "rl_dropout.envs.swingup:SwingupEnv")
    gymnasium.register("rl_dropout/RiverSwim-v0", "rl_dropout.envs.tabular:RiverSwimEnv")
    gymnasium.register("rl_dropout/SixArms-v0", "rl_dropout.envs.tabular:SixArmsEnv")
    gymnasium.register("rl_dropout/Table-v0", "rl_dropout.envs.table.env:TableEnv")
