"""The encoder alone as a model."""

import json
from itertools import count

import numpy as np
import onnx
import pyarrow as pa
from onnx import helper

from meanfold.data.values import Kind, is_text, kind_of
from meanfold.data.versions import __version__
from meanfold.errors import DataError, MeanfoldError
from meanfold.export.onnx.encoding import Encoding, exportable_lookups
from meanfold.export.onnx.graph import ML_DOMAIN, ML_OPSET, OPSET, Graph, Tensor
from meanfold.export.onnx.inputs import dtype_for
from meanfold.keys.member import TYPES
from meanfold.state.served import Served


def to_onnx(served: Served) -> onnx.ModelProto:
    """A model with an ``[n, 1]`` input for each column that a key reads, named after it.

    Its one output holds the encoded columns of ``transform``, in that order. Their names are a JSON
    list in the model's metadata, under ``"columns"``.
    """
    sources, plan, numbers = _sources(served), served.plan, count(1)
    if not plan.encoded:
        raise MeanfoldError("The encoder has no keys, so a model would have no output. Name a key.")

    def unique(hint: str) -> str:
        return next(name for n in numbers if (name := f"{hint}_{n}") not in sources)

    graph = Graph(unique)
    outputs = Encoding(graph, served, sources).outputs()
    dtype = np.dtype(plan.options.dtype)
    graph.add("Concat", *(outputs[name].name for name in plan.encoded), axis=1)
    result = graph.nodes[-1].output[0] = unique("encoded") if "encoded" in sources else "encoded"

    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            plan.estimator,
            [_described(name, tensor.dtype, 1) for name, tensor in sources.items()],
            [_described(result, dtype, len(outputs))],
            graph.constants,
        ),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),  # runtimes lag behind the newest
        producer_name="meanfold",
        producer_version=__version__,
    )
    properties = {"columns": json.dumps(list(plan.encoded))}
    if zoned := _zoned_inputs(served):
        properties["zoned"] = json.dumps(zoned)
    helper.set_model_props(model, properties)
    return model


def _zoned_inputs(served: Served) -> dict[str, bool]:
    """Whether each column of dates had a zone. A tensor cannot tell, so `feed` checks it."""
    zoned = {}
    for lookup in exportable_lookups(served):
        for member, dictionary in zip(lookup.key.members, lookup.levels.members, strict=True):
            family = kind_of(dictionary.values.type)
            if not member.is_derived and family in (Kind.DATETIME, Kind.ZONED_DATETIME):
                zoned[str(member.column)] = family == Kind.ZONED_DATETIME
    for key in (*served.plan.keys, *served.plan.number_keys):
        for member in key.members:
            if (needs_zone := member.needs_zone()) is not None:
                zoned[str(member.column)] = needs_zone
    return zoned


def _sources(served: Served) -> dict[str, Tensor]:
    """A column has the type of its levels or, if it has none, the type that its member reads."""
    if "" in served.plan.sources:
        raise MeanfoldError("A column with an empty name cannot be an ONNX input. Rename it.")
    plan, of_levels = served.plan, dict[str, pa.DataType]()
    reads = {relation.column: "number" for relation in plan.relative_outputs.values()}
    reads |= {number.columns[0]: "datetime" for number in plan.number_keys}
    for lookup in exportable_lookups(served):
        for member, dictionary in zip(lookup.key.members, lookup.levels.members, strict=True):
            name = str(member.column)
            if member.is_derived:
                reads.setdefault(name, member.reads or "number")
            elif of_levels.get(name, pa.null()) == pa.null():
                of_levels[name] = dictionary.values.type
    kinds = {name: TYPES[family] for name, family in reads.items()}
    for name, kind in of_levels.items():
        if is_text(kind) and reads.get(name) == "datetime":
            raise DataError(
                "Column {column!r} cannot be exported to ONNX: one key reads it as text and "
                "another as dates, but it can be only one input.",
                "Convert it to dates, or give one of the keys a copy of it, and fit again.",
                column=name,
            )
        if name not in kinds or kind != pa.null():
            kinds[name] = kind
    names = [name for name in plan.columns if name in kinds]
    return {name: Tensor(name, dtype_for(name, kinds[name])) for name in names}


def _described(name: str, dtype: np.dtype, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["n", width])
