"""The one kind of error that commands report in a line, without a traceback."""

import difflib
import importlib
import re
from collections.abc import Iterable
from types import ModuleType

OLD_API = (
    "That is the old Gym API. Subclass gymnasium.Env and use gymnasium.spaces; reset(self, *, "
    "seed=None, options=None) returns (observation, info), and step returns (observation, reward, "
    "terminated, truncated, info)."
)


class UserError(ValueError):
    """A mistake that the user can fix. The message names the cause and the fix."""


class Diverged(UserError):
    """The loss or the weights are no longer finite."""


class WriteFailed(UserError):
    """A run's files could not be written, as on a full disk."""


def advice_for(error: BaseException) -> str:
    """The line for an error that the user can fix, or nothing for any other."""
    # Only torch's own allocator raises OutOfMemoryError. The driver and cuBLAS use these words.
    is_full = re.search(r"(CUDA|HIP|MPS).* out of memory|_STATUS_ALLOC_FAILED", str(error))
    if isinstance(error, RuntimeError) and is_full:
        return "The GPU is out of memory. Run less on it at once, or use --device cpu."
    return str(error) if isinstance(error, UserError) else ""


def unknown(kind: str, name: object, known: Iterable[str], meant: str | None = None) -> UserError:
    """An error for a misspelt name, which suggests `meant` if it is known, or the nearest one."""
    options = sorted(known)
    nearest = [meant] if meant in options else difflib.get_close_matches(str(name), options, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(options)}."
    return UserError(f"Unknown {kind} {name!r}. {hint}")


def wrong_value(name: str, expected: str, value: object) -> UserError:
    is_quoted = isinstance(value, str) and re.fullmatch(r"-?[\d.]+|true|false", value)
    hint = " Leave out the quotes." if is_quoted else ""
    return UserError(f"{name} must be {expected}, not {repr(value)[:80]}.{hint}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f'This needs {module}. Run: pip install "rl-dropout[{extra}]"') from error
