"""The encoder as one step of a model that skl2onnx converts. skl2onnx fixes the signatures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from meanfold.errors import MeanfoldError, listed
from meanfold.export.onnx.codes import as_float
from meanfold.export.onnx.encoding import Encoding
from meanfold.export.onnx.graph import ML_OPSET, OPSET, Graph, Tensor
from meanfold.state.served import Served

if TYPE_CHECKING:  # These modules are private, so nothing that runs depends on where they are.
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

_TENSOR_TYPES = {"float64": DoubleTensorType, "float32": FloatTensorType}

_Place = tuple["Variable", int]
"""A variable of skl2onnx, and a column of it."""


def parse(scope: Scope, inputs: Sequence[Variable]) -> list[Variable]:
    """Declare one matrix of what ``transform`` returns.

    skl2onnx's trees take only floats, and its other steps expect one type throughout. So the matrix
    is of doubles only where the model has doubles that go round the encoder.
    """
    own = {variable.onnx_name for variable in _unmerged(inputs)}
    others = [given.type for given in scope.input_variables if given.onnx_name not in own]
    is_double = any(isinstance(kind, DoubleTensorType) for kind in others)
    kind = DoubleTensorType() if is_double else FloatTensorType()
    return [scope.declare_local_variable("encoded", kind)]


def calculate_shape(operator: Operator) -> None:
    served, output = _served(operator.raw_operator), operator.outputs[0]
    if output.is_leaf:  # no later step to please
        output.type = _TENSOR_TYPES[served.plan.options.dtype]()
    width = len(_order(served, _places(served, operator.inputs)))
    output.type.shape = [operator.inputs[0].get_first_dimension(), width]


def convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    if container.target_opset < OPSET:
        raise MeanfoldError(f"meanfold needs a target_opset of {OPSET} or more.")
    served, graph = _served(operator.raw_operator), Graph(scope.get_unique_variable_name)
    places = _places(served, operator.inputs)
    sources = {name: _tensor(graph, *place) for name, place in places.items()}
    columns = sources | Encoding(graph, served, sources).outputs()
    order = _order(served, places)
    if texts := [name for name in order if columns[name].dtype.kind == "O"]:
        raise MeanfoldError(
            f"The encoder passes the text column(s) {listed(texts)} through, but its ONNX output "
            "is one tensor of numbers. Make them keys too, or leave them out of its input."
        )
    dtype = _dtype(operator.outputs[0])
    graph.add("Concat", *(as_float(graph, columns[name], dtype) for name in order), axis=1)
    graph.nodes[-1].output[0] = operator.outputs[0].full_name
    _hand_over(graph, container)


def _hand_over(graph: Graph, container: ModelComponentContainer) -> None:
    for constant in graph.constants:
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), constant)
    for node in graph.nodes:
        container.check_white_black_list(node.op_type)
        container.node_domain_version_pair_sets.add(
            (node.domain, ML_OPSET if node.domain else container.target_opset)
        )
        # Not add_node, which takes time in the number of nodes and rebuilds the tables of levels.
        container.nodes.append(node)


def _served(encoder: Any) -> Served:
    served: Served = encoder._applied_state().served
    return served


def _unmerged(variables: Sequence[Variable]) -> Iterator[Variable]:
    """For a ColumnTransformer, skl2onnx casts columns to one type, which loses digits."""
    for variable in variables:
        makers = variable.operators_outputs_
        if makers and makers[0].type == "SklearnConcat":
            yield from _unmerged(makers[0].inputs)
        else:
            yield variable


def _places(served: Served, inputs: Sequence[Variable]) -> dict[str, _Place]:
    """Where each column is: by name if the inputs are named after them, else by position."""
    plan, variables = served.plan, list(_unmerged(inputs))
    shapes = [variable.type.shape for variable in variables]
    if any(len(shape) != 2 or not shape[1] for shape in shapes):
        raise MeanfoldError(
            f"The encoder's ONNX inputs need shapes of a known width, such as [None, 1]: {shapes}."
        )
    by_name = {given.raw_name: (given, 0) for given in variables if given.type.shape[1] == 1}
    if set(plan.required) <= set(by_name):
        return {name: by_name[name] for name in plan.columns if name in by_name}
    places = [(given, index) for given in variables for index in range(given.type.shape[1])]
    names = [variable.raw_name for variable, _ in places]
    if len(places) == len(plan.columns) and all(
        given == name or given not in plan.columns or not served.named
        for given, name in zip(names, plan.columns, strict=True)
    ):
        return dict(zip(plan.columns, places, strict=True))
    raise MeanfoldError(
        f"The encoder was fitted on the columns {listed(plan.columns)}, but its ONNX inputs hold "
        f"{len(places)} column(s), from {listed(dict.fromkeys(names))}. Give each column an input "
        "of its name."
    )


def _order(served: Served, places: dict[str, _Place]) -> list[str]:
    return [name for name in served.plan.order if name in served.plan.encoded or name in places]


def _tensor(graph: Graph, variable: Variable, index: int) -> Tensor:
    name = variable.full_name
    return Tensor(
        name if variable.type.shape[1] == 1 else graph.column(name, index), _dtype(variable)
    )


def _dtype(variable: Variable) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)
