"""Playing another library's trained model, by a `predict` that is like Stable-Baselines3's."""

import copy
import inspect
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.config.user_code import name_of
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Mask


class Predictor:
    """A fixed rule. The model is shared and never saved, as playing does not change it."""

    def __init__(self, model: Any, name: str = "") -> None:
        self.predict, self.__name__ = model.predict, name or name_of(model)
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self._state: Any = None  # A recurrent model's.

    def __deepcopy__(self, memo: dict[int, Any]) -> "Predictor":
        return copy.copy(self)

    def reset(self) -> None:
        self._state = None

    def __call__(self, observation: Any, mask: Mask | None = None) -> Any:
        more: dict[str, Any] = {"action_masks": mask} if self._takes_masks else {}
        if self._state is not None:
            more |= {"state": self._state, "episode_start": np.array([False])}
        answer = self.predict(observation, deterministic=True, **more)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise UserError(f"{self.__name__}.predict must return (action, state), not {answer!r}.")
        action, self._state = answer
        return action


def predictor_of(source: Any) -> Predictor | None:
    """For a model, its method `predict`, or a .zip file that Stable-Baselines3 saved."""
    if isinstance(source, str | Path):
        path = Path(source)
        return Predictor(_saved_policy(path), path.name) if path.suffix == ".zip" else None
    is_method = inspect.ismethod(source) and source.__name__ == "predict"
    model = source.__self__ if is_method else source
    predict = None if isinstance(model, type | Predictor) else getattr(model, "predict", None)
    is_alike = callable(predict) and "deterministic" in inspect.signature(predict).parameters
    return Predictor(model) if is_alike else None


def _saved_policy(path: Path) -> Any:
    """The file does not name its algorithm, but it holds all of its policy."""
    try:
        from stable_baselines3.common.save_util import load_from_zip_file

        data, weights, _ = load_from_zip_file(path.expanduser(), device="cpu")
        assert data, "it holds no settings"
        arguments = data["policy_kwargs"] | ({"use_sde": True} if data.get("use_sde") else {})
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda progress: 0.0, **arguments)
        policy.load_state_dict(weights["policy"])
    except (AssertionError, ImportError, KeyError, OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} as a model of Stable-Baselines3: {error}.") from error
    return policy
