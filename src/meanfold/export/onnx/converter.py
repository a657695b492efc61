"""The encoder as one step of a model that skl2onnx converts.

skl2onnx calls `parse`, `calculate_shape` and `convert` in turn, and fixes their signatures. It
finds them through `meanfold.export.Skl2onnxHooks`. Unlike the model of `to_onnx`, this step returns
all that ``transform`` does, as one matrix, and must make do with the inputs that the user declared.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from onnx import helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from meanfold.errors import DataError, ParameterError, listed
from meanfold.export.onnx.codes import as_float
from meanfold.export.onnx.graph import ML_OPSET, OPSET, Graph
from meanfold.export.onnx.inputs import holds_text
from meanfold.export.onnx.model import Encoding
from meanfold.keys.columns import Tensor
from meanfold.state.served import Served

if TYPE_CHECKING:  # These modules are private, so nothing that runs depends on where they are.
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

_TENSOR_TYPES = {"float64": DoubleTensorType, "float32": FloatTensorType}


class _Place(NamedTuple):
    """Where one of the encoder's columns is among the inputs of its step."""

    variable: Variable
    position: int
    """The number of the column within that variable, which is a matrix."""


def parse(scope: Scope, inputs: Sequence[Variable]) -> list[Variable]:
    """Declare the one matrix that holds what ``transform`` returns.

    skl2onnx's trees take only floats, and its other steps expect one type throughout. So the matrix
    is of doubles only where the model has doubles that go round the encoder.
    """
    encoded = {variable.onnx_name for variable in _unmerged(inputs)}
    bypassing = [
        variable for variable in scope.input_variables if variable.onnx_name not in encoded
    ]
    has_doubles = any(isinstance(variable.type, DoubleTensorType) for variable in bypassing)
    tensor_type = DoubleTensorType() if has_doubles else FloatTensorType()
    return [scope.declare_local_variable("encoded", tensor_type)]


def calculate_shape(operator: Operator) -> None:
    """Set the width of the output and, if no later step constrains it, the encoder's ``dtype``."""
    served = _served(operator)
    output = operator.outputs[0]
    if output.is_leaf:
        output.type = _TENSOR_TYPES[served.plan.options.dtype]()
    width = len(_result_names(served, _places(served, operator.inputs)))
    output.type.shape = [operator.inputs[0].get_first_dimension(), width]


def convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    """Add the encoder's nodes to the model in ``container``."""
    if container.target_opset < OPSET:
        raise ParameterError(
            "meanfold needs a target_opset of {opset} or more.",
            "Give skl2onnx a higher one.",
            parameter="target_opset",
            opset=OPSET,
        )
    served = _served(operator)
    graph = Graph(scope.get_unique_variable_name)
    places = _places(served, operator.inputs)
    sources = {name: _tensor(graph, place) for name, place in places.items()}
    columns = sources | Encoding(graph, served, sources).outputs()
    names = _result_names(served, places)
    if texts := [name for name in names if holds_text(columns[name].dtype)]:
        raise DataError(
            "The encoder passes the text column(s) {columns} through, but its ONNX output is one "
            "tensor of numbers.",
            "Make them keys too, or leave them out of its input.",
            column=texts[0],
            columns=listed(texts),
        )
    output = operator.outputs[0]
    graph.add("Concat", *(as_float(graph, columns[name], _dtype(output)) for name in names), axis=1)
    graph.rename_last(output.full_name)
    _hand_over(graph, container)


def _hand_over(graph: Graph, container: ModelComponentContainer) -> None:
    for constant in graph.constants:
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), constant)
    # This does what container.add_node would, which takes longer with every node that is already
    # there, and would build the tables of levels again.
    for node in graph.nodes:
        container.check_white_black_list(node.op_type)
        opset = ML_OPSET if node.domain else container.target_opset
        container.node_domain_version_pair_sets.add((node.domain, opset))
        container.nodes.append(node)


def _served(operator: Operator) -> Served:
    served: Served = operator.raw_operator._applied_state().served
    return served


def _unmerged(variables: Sequence[Variable]) -> Iterator[Variable]:
    """The variables as they were before a ColumnTransformer merged them.

    skl2onnx casts the merged columns to one type, which would lose the digits of long ids.
    """
    for variable in variables:
        makers = variable.operators_outputs_
        if makers and makers[0].type == "SklearnConcat":
            yield from _unmerged(makers[0].inputs)
        else:
            yield variable


def _places(served: Served, inputs: Sequence[Variable]) -> dict[str, _Place]:
    """Where each column is: by name if the inputs are named after them, and else by position."""
    columns = served.plan.columns
    variables = list(_unmerged(inputs))
    _require_known_widths(variables)
    by_name = {
        variable.raw_name: _Place(variable, 0) for variable in variables if _width(variable) == 1
    }
    if set(served.plan.required) <= set(by_name):
        return {name: by_name[name] for name in columns if name in by_name}

    places = [_Place(variable, i) for variable in variables for i in range(_width(variable))]
    input_names = [place.variable.raw_name for place in places]
    # An input that is named after another column than the one at its position is out of order.
    pairs = zip(input_names, columns, strict=False)
    is_out_of_order = served.named and any(
        input_name != column and input_name in columns for input_name, column in pairs
    )
    if len(places) != len(columns) or is_out_of_order:
        raise DataError(
            "The encoder was fitted on the columns {columns}, but its ONNX inputs hold {count} "
            "column(s), from {inputs}.",
            "Give each column an input of its name.",
            columns=listed(columns),
            count=len(places),
            inputs=listed(dict.fromkeys(input_names)),
        )
    return dict(zip(columns, places, strict=True))


def _require_known_widths(variables: Sequence[Variable]) -> None:
    shapes = [variable.type.shape for variable in variables]
    if any(len(shape) != 2 or not shape[1] for shape in shapes):
        raise ParameterError(
            "The encoder's ONNX inputs need shapes of a known width, such as [None, 1]: {shapes}.",
            "Declare the width of each.",
            shapes=shapes,
        )


def _result_names(served: Served, places: dict[str, _Place]) -> list[str]:
    """The columns of the output. One that new rows may lack passes through only if it is there."""
    return [name for name in served.plan.order if name in served.plan.encoded or name in places]


def _tensor(graph: Graph, place: _Place) -> Tensor:
    name = place.variable.full_name
    if _width(place.variable) > 1:
        name = graph.column(name, place.position)
    return Tensor(name, _dtype(place.variable))


def _width(variable: Variable) -> int:
    return int(variable.type.shape[1])


def _dtype(variable: Variable) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)
