"""Writing the greedy policy as a file that runs without this package."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from rl_dropout.agent.action_spaces import Description, assembled
from rl_dropout.agent.actions import Actions
from rl_dropout.agent.encoding import Encoder
from rl_dropout.agent.module import ABOUT_HISTORY, ABOUT_MEMORY, GreedyModule
from rl_dropout.agent.table_export import require_same_answers, with_columns
from rl_dropout.errors import UserError, import_extra, wrong_value
from rl_dropout.files import make_writable_folder, replacing
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array
from rl_dropout.tables.schema import Schema

Inputs = dict[str, Any]  # By the module's argument: a batch, or a dict or a tuple of them.
Runner = Callable[[Inputs], Any]


def export(
    encoder: Encoder, q: QFunction, trained_steps: int, path: Path, takes_mask: bool | str
) -> None:
    if takes_mask not in (False, True, "combinations"):
        raise wrong_value("mask", 'True, False or "combinations"', takes_mask)
    writers = {".onnx": _as_onnx, ".pt2": _as_pt2}
    if path.suffix.lower() not in writers:
        raise UserError(f"An export's name must end in .onnx or .pt2, which {path} does not.")
    if path.suffix.lower() == ".onnx":
        for package in ("onnxscript", "onnxruntime"):
            import_extra(package, "export")
    make_writable_folder(path.parent)
    rng = np.random.default_rng(0)
    example = _random_inputs(encoder, q, takes_mask, 3, rng)
    actions = _actions_at(encoder.actions, np.arange(encoder.actions.count))
    outputs = _names({"q_values": 0, "action": actions})
    about = {
        "inputs": _names(example, outputs),
        "outputs": outputs,
        "actions": pytree.tree_map(torch.Tensor.tolist, actions),
        "steps": trained_steps,
    }
    if (steps := encoder.model.history) > 1:
        about["history"] = ABOUT_HISTORY.format(steps=steps, between=steps - 1)
    elif encoder.model.memory:
        about["memory"] = ABOUT_MEMORY
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            free = pytree.tree_map(lambda _: {0: torch.export.Dim.DYNAMIC}, example)
            program = torch.export.export(
                GreedyModule(encoder, q), (), example, dynamic_shapes=free
            )
            # torch would write a Dict's keys into its checks' source code, unescaped.
            program.example_inputs = None
            for node in program.graph.nodes:  # It holds this machine's paths.
                node.meta.pop("stack_trace", None)
            content, run = writers[path.suffix.lower()](program, about)
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), "")[:300]
        raise UserError(
            f"torch cannot export this agent's network ({type(error).__name__}: {cause}). Its "
            "forward must use tensor operations alone, and work for any number of rows."
        ) from error
    for rows in (1, 32):
        _require_agreement(encoder, q, run, _random_inputs(encoder, q, takes_mask, rows, rng))
    if path.suffix.lower() == ".onnx" and encoder.schema and encoder.schema.inputs:
        content = _for_a_table(content, encoder.schema, run, example, about)
    with replacing(path) as file:
        file.write(content)


def _for_a_table(
    content: bytes, schema: Schema, run: Runner, example: Inputs, about: Inputs
) -> bytes:
    content, names = with_columns(content, schema, about)
    others = [batch.numpy() for batch in pytree.tree_leaves(example)[1:]]
    require_same_answers(
        content,
        names,
        schema,
        lambda rows: run(example | {"observation": torch.tensor(rows)}),
        others,
    )
    return content


def _as_pt2(program: Any, about: Inputs) -> tuple[bytes, Runner]:
    extra_files = {"rl_dropout.json": json.dumps(about)}
    torch.export.save(program, file := io.BytesIO(), extra_files=extra_files)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    return file.getvalue(), lambda inputs: pytree.tree_leaves(loaded(**inputs))


def _as_onnx(program: Any, about: Inputs) -> tuple[bytes, Runner]:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists packages that it lacks.
    names, outputs = about["inputs"], about["outputs"]
    converted = torch.onnx.export(program, input_names=names, output_names=outputs, verbose=False)
    assert converted
    passes = import_extra("onnx_ir.passes.common", "export")
    passes.NameFixPass()(converted.model)  # A value inside may have an input's name.
    passes.ClearMetadataAndDocStringPass()(converted.model)
    converted.model.metadata_props["rl_dropout"] = json.dumps(about)
    content: bytes = converted.model_proto.SerializeToString()
    session = import_extra("onnxruntime", "export").InferenceSession(content)

    def run(inputs: Inputs) -> Any:
        batches = [batch.numpy() for batch in pytree.tree_leaves(inputs)]
        return session.run(outputs, dict(zip(names, batches, strict=True)))

    return content, run


def _names(inputs: Inputs, outputs: Sequence[str] = ()) -> list[str]:
    """A Dict's parts go by their keys, and any others by their path, as in `observation.0`."""
    taken, names = {*outputs, *inputs} - {"observation"}, []
    for path, _ in pytree.tree_flatten_with_path(inputs)[0]:
        keys = [str(getattr(step, "key", getattr(step, "idx", ""))) for step in path]
        is_a_dicts = keys[0] == "observation" and isinstance(inputs["observation"], dict)
        names.append(".".join(keys[1:] if is_a_dicts and keys[1] not in taken else keys))
    return names


def _random_inputs(
    encoder: Encoder, q: QFunction, takes_mask: bool | str, rows: int, rng: np.random.Generator
) -> Inputs:
    space, actions = encoder.description["observations"], encoder.actions
    steps = encoder.model.history
    inputs = {"observation": _random_batch(space, rows * steps, rng)}
    if takes_mask:
        places = actions.places
        if takes_mask == "combinations":
            if actions.count == actions.mask_width and places.shape[1] > 1:
                raise UserError("These choices have as many options as combinations. Use options.")
            places = np.arange(actions.count)[:, None]
        legal = rng.random((rows, places.max() + 1)) < 0.5
        legal[np.arange(rows)[:, None], rng.choice(places, rows)] = True  # Never empty.
        inputs["mask"] = torch.from_numpy(legal)
    if steps > 1:
        # Each row has played a random number of steps, and its first observation fills the rest.
        starts = rng.integers(steps, size=(rows, 1))
        order = np.arange(rows)[:, None] * steps + np.maximum(np.arange(steps), starts)
        inputs["observation"] = pytree.tree_map(lambda batch: batch[order], inputs["observation"])
        is_played = np.arange(steps - 1) >= starts
        taken = np.where(is_played, rng.integers(actions.count, size=is_played.shape), -1)
        inputs["previous_action"] = _actions_at(actions, taken)
        rewards = q.scales.reward * rng.normal(size=is_played.shape) * is_played
        inputs["previous_reward"] = torch.from_numpy(rewards).float()
    elif encoder.model.memory:
        inputs["previous_observation"] = _random_batch(space, rows, rng)
        inputs["previous_action"] = _actions_at(actions, rng.integers(-1, actions.count, rows))
    return inputs


def _actions_at(actions: Actions, indices: Array) -> Any:
    """As the file has them. The index -1 is none of the actions."""
    batches = iter(actions.batches())
    return assembled(actions.space, lambda _: torch.from_numpy(next(batches)[indices]))


def _index(actions: Actions, action: Any) -> int | None:
    try:
        return actions.checked(action, "It is")[0]
    except UserError:
        return None


def _random_batch(space: Description, rows: int, rng: np.random.Generator) -> Any:
    """In the types that the file takes."""
    if space["kind"] == "parts":
        parts = {key: _random_batch(part, rows, rng) for key, part in space["parts"].items()}
        return tuple(parts.values()) if list(parts) == list(range(len(parts))) else parts
    if space["kind"] == "discrete":
        values = rng.integers(space["sizes"], size=(rows, len(space["sizes"]))) + space["starts"]
        return torch.from_numpy(values[:, 0].copy() if len(space["sizes"]) == 1 else values)
    shares = rng.random((rows, *space["bounds"].shape))
    if space["is_bytes"]:
        return torch.from_numpy((shares * space["bounds"]).round().astype(np.uint8))
    dtype = np.float64 if space["is_wide"] else np.float32
    return torch.from_numpy((shares * space["bounds"]).astype(dtype))


def _item(batches: Any, index: int) -> Any:
    return pytree.tree_map(lambda batch: np.asarray(batch[index]), batches)


def _as_played(encoder: Encoder, row: Inputs) -> tuple[Any, Array]:
    """A row's newest observation, and the inputs of an agent that has been through its steps."""
    if "previous_reward" in row:
        rewards = row["previous_reward"]
        actions = [_item(row["previous_action"], step) for step in range(len(rewards))]
        first, *later = (_item(row["observation"], step) for step in range(len(rewards) + 1))
    else:
        first, later = row.get("previous_observation", row["observation"]), [row["observation"]]
        actions, rewards = [row.get("previous_action", ())], [0.0]
    encoded = encoder.encode(first)
    for observation, action, reward in zip(later, actions, rewards, strict=True):
        index = _index(encoder.actions, action)
        encoded = encoder.encode(
            observation, None if index is None else encoded, index or 0, reward
        )
    return later[-1], encoded


def _require_agreement(encoder: Encoder, q: QFunction, run: Runner, inputs: Inputs) -> None:
    outputs = iter(run(inputs))
    values = np.asarray(next(outputs))
    actions = assembled(encoder.actions.space, lambda _: next(outputs))
    for row, found in enumerate(values):
        given = _item(inputs, row)
        newest, encoded = _as_played(encoder, given)
        mask, legal = given.get("mask", encoder.mask_in(newest)), encoder.actions.every
        if isinstance(mask, dict):
            mask = [mask[key] for key in encoder.actions.space["parts"] if key in mask]
        if mask is not None:
            flat = np.concatenate([part.ravel() for part in pytree.tree_leaves(mask)])
            legal = encoder.actions.allowed_by(flat)
        if encoder.schema and (within := encoder.schema.within_limits(newest, legal)) is not None:
            legal = within
        expected = q.greedy_values(encoded, legal)
        taken = _index(encoder.actions, _item(actions, row))
        is_best = taken is not None and legal[taken] and found[taken] == found[legal].max()
        tolerance = 1e-3 * max(np.abs(expected).max(), q.scales.reward)
        if not (is_best and np.abs(found - expected).max() <= tolerance):
            raise UserError(
                f"The export was not kept, as it gave {found} where the agent gives {expected}. "
                "Its network may depend on something other than its own row of inputs."
            )
