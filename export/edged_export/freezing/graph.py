"""A small builder for the ONNX graphs that every method freezes to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

OPSET = 19
ML_OPSET = 3
IR_VERSION = 10

Operand = str | ArrayLike
"""The name of a value in the graph, or a constant."""


class Graph:
    """Collects nodes. Floating-point constants are stored as float32 unless `exact` is used."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._inlined: dict[int, tuple[onnx.ModelProto, dict[str, str]]] = {}
        self._count = 0

    def input(self, name: str, dtype: type[np.generic], shape: Sequence[int]) -> str:
        """A length of -1 may vary."""
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, [None if n < 0 else n for n in shape]))
        return name

    def exact(self, value: ArrayLike) -> str:
        """A constant that keeps its own type."""
        name = self._name("constant")
        self._constants.append(numpy_helper.from_array(np.asarray(value, order="C"), name))
        return name

    def __call__(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        return self.multi(op, 1, *inputs, **attributes)[0]

    def multi(self, op: str, count: int, *inputs: Operand, **attributes: Any) -> list[str]:
        """A node with several outputs."""
        outputs = [self._name(op) for _ in range(count)]
        names = [self._operand(value) for value in inputs]
        self._nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs

    def to_float(self, value: str) -> str:
        return self("Cast", value, to=onnx.TensorProto.FLOAT)

    def to_double(self, value: str) -> str:
        return self("Cast", value, to=onnx.TensorProto.DOUBLE)

    def standardise(self, value: str, centre: ArrayLike, scale: ArrayLike) -> str:
        return self("Div", self("Sub", value, centre), scale)

    def length(self, rows: str) -> str:
        """The Euclidean length along the last axis. ONNX Runtime's ReduceL2 is not vectorised."""
        return self("Sqrt", self.squared_length(rows))

    def squared_length(self, rows: str) -> str:
        return self("ReduceSum", self("Mul", rows, rows), [-1], keepdims=0)

    def inline(self, model: onnx.ModelProto, value: str) -> str:
        (output,) = self.inline_all(model, value)
        return output

    def inline_all(self, model: onnx.ModelProto, value: str) -> list[str]:
        """Copies in a graph with one input, and gives its outputs. Two copies of a graph share their weights."""
        source = model.graph
        if id(model) not in self._inlined:
            self._inlined[id(model)] = (
                model,
                {one.name: self.exact(numpy_helper.to_array(one)) for one in source.initializer},
            )
        names = {"": "", source.input[0].name: value, **self._inlined[id(model)][1]}
        for node in source.node:
            names |= {name: self._name(node.op_type) for name in node.output}
            copy = helper.make_node(node.op_type, [names[n] for n in node.input], [names[n] for n in node.output])
            copy.attribute.extend(node.attribute)
            self._nodes.append(copy)
        return [names[output.name] for output in source.output]

    def model(self, outputs: Mapping[str, str]) -> onnx.ModelProto:
        """The graph that computes `outputs` (float32), less whatever they do not need."""
        nodes = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        needed = set(outputs.values())
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "edged",
            self._inputs,
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            [constant for constant in self._constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def serialise(self, outputs: Mapping[str, str]) -> bytes:
        return bytes(self.model(outputs).SerializeToString())

    def _operand(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        return self.exact(array.astype(np.float32) if array.dtype.kind == "f" else array)

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}_{self._count}"
