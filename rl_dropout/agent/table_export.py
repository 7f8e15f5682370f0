"""Around an ONNX policy: a table's raw columns in, and the action's name out."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_dropout.errors import UserError, import_extra
from rl_dropout.tables.cells import number
from rl_dropout.tables.schema import Schema

_INNER, _ML = "rl_dropout/", "ai.onnx.ml"


def with_columns(content: bytes, schema: Schema, about: dict[str, Any]) -> tuple[bytes, list[str]]:
    """Also returns its inputs' names. Amounts are floats, and categories are strings."""
    onnx = import_extra("onnx", "export")
    helper, types = onnx.helper, onnx.TensorProto
    model = onnx.compose.add_prefix(onnx.load_from_string(content), _INNER)
    graph, nodes = model.graph, list[Any]()

    def node(kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{_INNER}table {len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(values: Any) -> str:
        return node("Constant", value=onnx.numpy_helper.from_array(np.asarray(values)))

    others = [each.name.removeprefix(_INNER) for each in graph.input[1:]]  # Such as a mask.
    taken = {"q_values", "action", *others}
    names = [f"column.{each.name}" if each.name in taken else each.name for each in schema.inputs]
    amounts, flags, one_hots = [], [], []
    for amount, name in zip(schema.amounts, names, strict=False):
        values = node("Unsqueeze", name, constant([1]))
        is_gap = node("IsNaN", values)
        for mark in _marks(schema):
            is_gap = node("Or", is_gap, node("Equal", values, constant(np.float32(mark))))
        amounts.append(node("Where", is_gap, constant(np.float32(amount.median)), values))
        if amount.has_gaps:
            flags.append(node("Cast", is_gap, to=types.FLOAT))
    for choice, name in zip(schema.choices, names[len(amounts) :], strict=True):
        known, options = choice.usual_spellings(), list(range(len(choice.categories)))
        known = {text: at for text, at in known.items() if not schema.is_gap(text)} or {"": -1}
        codes: Any = {"keys_strings": list(known), "values_int64s": list(known.values())}
        code = node("LabelEncoder", name, domain=_ML, **codes)
        one_hots.append(node("OneHotEncoder", code, domain=_ML, cats_int64s=options))
    node("Concat", *amounts, *flags, *one_hots, name=graph.input[0].name, axis=1)
    for each, name in zip(graph.input[1:], others, strict=True):
        node("Identity", name, name=each.name)
        each.name = name
    nodes += graph.node
    node("Identity", graph.output[0].name, name="q_values")
    # A row without an answer has the action −1, which is the last.
    node("Gather", constant([*schema.actions, ""]), graph.output[1].name, name="action")
    graph.output[0].name, graph.output[1].name = "q_values", "action"
    graph.output[1].type.tensor_type.elem_type = types.STRING

    kinds = [types.FLOAT] * len(amounts) + [types.STRING] * len(one_hots)
    columns = [
        helper.make_tensor_value_info(*each, ["rows"]) for each in zip(names, kinds, strict=True)
    ]
    inputs = [*columns, *graph.input[1:]]
    model.graph.CopyFrom(
        helper.make_graph(nodes, graph.name, inputs, graph.output, graph.initializer)
    )
    model.opset_import.append(helper.make_opsetid(_ML, 2))
    about = about | {"inputs": [*names, *others], "actions": schema.actions}
    about["categories"] = {each.name: each.categories for each in schema.choices}
    helper.set_model_props(model, {"rl_dropout": json.dumps(about)})
    return model.SerializeToString(), [*names, *others]


def _marks(schema: Schema) -> list[float]:
    """The numbers that stand for a gap, such as −999."""
    return [mark for gap in schema.gaps if math.isfinite(mark := number(gap, "point"))]


def require_same_answers(
    content: bytes, names: list[str], schema: Schema, inner: Callable[[Any], Any], others: list[Any]
) -> None:
    """On random rows with gaps. `inner` is the policy itself, and `others` its further inputs."""
    rng, rows = np.random.default_rng(0), len(others[0]) if others else 32
    columns: list[Any] = [
        rng.choice([*each.median * np.arange(5) / 2, np.nan, *_marks(schema)], rows).astype("f4")
        for each in schema.amounts
    ]
    columns += [
        rng.choice([*each.usual_spellings(), ""], rows).astype(object) for each in schema.choices
    ]
    named = [each.name for each in schema.inputs]
    cases = [dict(zip(named, row, strict=True)) for row in zip(*columns, strict=True)]
    values, actions = inner(np.array([schema.observation(schema.cells_of_row(c)) for c in cases]))
    session = import_extra("onnxruntime", "export").InferenceSession(content)
    found, chosen = session.run(None, dict(zip(names, [*columns, *others], strict=True)))
    if not np.allclose(found, values) or list(chosen) != [schema.actions[at] for at in actions]:
        raise UserError("The export was not kept, as it reads a row otherwise than the agent does.")
