"""Spreading a study's workers over this machine's GPUs."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Sequence

import torch

from rl_dropout.comparison.preflight import RunPlan
from rl_dropout.comparison.workers.local_pool import worker_environment
from rl_dropout.errors import UserError
from rl_dropout.learning.devices import require_device, why_unusable

PROCESS_BYTES = 1e9  # For a CUDA context and its libraries' workspaces. It is an estimate.

logger = logging.getLogger(__name__)


def gpus_for_workers(plans: Sequence[RunPlan]) -> list[str]:
    """A GPU for each worker that fits, taking them in turns. Empty if no run will use one."""
    needs = [PROCESS_BYTES + plan.gpu_memory for plan in plans if plan.wants_gpu]
    has_gpu = needs and torch.cuda.is_available()
    if not (free := _survey() if has_gpu else {}):
        for device in {plan.config.device for plan in plans} - {"auto"}:
            require_device(device)
        if has_gpu:
            logger.warning("The runs take the CPU, as %s.", why_unusable("cuda"))
        return []
    room = {gpu: int(0.9 * free[gpu] // max(needs)) for gpu in free}
    if not any(room.values()):
        raise UserError(
            f"A run of this study needs about {max(needs) / 1e9:,.1f} GB on a GPU, and none has "
            f"over {0.9 * max(free.values()) / 1e9:,.1f} GB that can be used. Use --device cpu."
        )
    return [gpu for turn in range(max(room.values())) for gpu in room if turn < room[gpu]]


def _survey() -> dict[str, int]:
    """In another process, as one that has touched a GPU holds some of its memory to the end."""
    command = [sys.executable, "-P", "-m", __name__]
    output = subprocess.check_output(command, env=worker_environment())
    return dict(json.loads(output.splitlines()[-1]))


def _free_bytes() -> dict[str, int]:
    """Of each GPU that torch can use, by its name in CUDA_VISIBLE_DEVICES."""
    visible, free = os.environ.get("CUDA_VISIBLE_DEVICES"), {}
    for index in range(torch.cuda.device_count()):
        name = visible.split(",")[index].strip() if visible else str(index)
        try:
            if not why_unusable(f"cuda:{index}"):
                free[name] = torch.cuda.mem_get_info(index)[0]
        except RuntimeError:  # It is too full even to ask.
            free[name] = 0
    return free


if __name__ == "__main__":
    print(json.dumps(_free_bytes()))
