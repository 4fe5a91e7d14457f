"""Building an ONNX graph with arithmetic that reads as NumPy's does.

onnxruntime has float64 for only some operators, so the others are spelled out in those.
"""

from typing import Any

import numpy as np

from ..._numerics import Array

_OPSETS = {"": 19, "ai.onnx.ml": 2}
_PREFIX = "minlearn:"  # keeps our names apart from those of the user's columns
_TYPES = {"float32": 1, "int64": 7, "float64": 11}  # as ONNX numbers them


class Graph:
    """Collects nodes, constants and inputs."""

    def __init__(self) -> None:
        try:
            import onnx
        except ImportError:
            raise ImportError("to_onnx needs onnx. Run: pip install onnx") from None
        self.onnx = onnx
        self.nodes: list[Any] = []
        self.constants: dict[tuple[object, ...], Any] = {}
        self.inputs: dict[str, Any] = {}

    def _described(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        helper = self.onnx.helper
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    def input(self, name: str, dtype: Any, *shape: int) -> "Tensor":
        """Declare an input, with so many values for each row."""
        self.inputs[name] = self._described(name, dtype, shape)
        return Tensor(self, name)

    def tensor(self, value: Any) -> "Tensor":
        """Make a constant of anything but a tensor. Python's numbers become doubles."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, float if isinstance(value, (int, float)) else None)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self.constants:
            name = f"{_PREFIX}constant {len(self.constants)}"
            self.constants[key] = self.onnx.numpy_helper.from_array(array, name)
        return Tensor(self, self.constants[key].name)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        """Add a node."""
        names = [self.tensor(value).name for value in inputs]
        output = f"{_PREFIX}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return Tensor(self, output)

    def model(
        self, outputs: dict[str, tuple["Tensor", Any, tuple[int, ...]]], order: list[str]
    ) -> Any:
        """Finish, given each output's value, type and shape for a row, and the inputs' order."""
        helper = self.onnx.helper
        for name in outputs.keys() & self.inputs.keys():
            raise ValueError(
                f"X has a column named {name!r}, as an output is. Rename it, and refit."
            )
        nodes = [
            helper.make_node("Identity", [out[0].name], [name]) for name, out in outputs.items()
        ]
        graph = helper.make_graph(
            self.nodes + nodes,
            "minlearn",
            [self.inputs[name] for name in order if name in self.inputs],
            [self._described(name, *out[1:]) for name, out in outputs.items()],
            list(self.constants.values()),
        )
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=9, producer_name="minlearn"
        )


def _binary(operator: str, reflected: bool = False) -> Any:
    def method(self: "Tensor", other: Any) -> "Tensor":
        return self.graph(operator, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """A value in a graph. Its first axis is the rows', unless it is a constant."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to us
    # onnxruntime drops an Add or a Sub whose constant would be 0 in single precision.
    __add__ = __radd__ = _binary("Sum")
    __mul__ = __rmul__ = _binary("Mul")
    __rsub__ = _binary("Sub", reflected=True)
    __truediv__ = _binary("Div")
    __rtruediv__ = _binary("Div", reflected=True)
    __pow__ = _binary("Pow")
    __matmul__ = _binary("MatMul")
    __lt__ = _binary("Less")
    __gt__ = _binary("Greater")
    __ge__ = _binary("GreaterOrEqual")
    __and__ = _binary("And")
    __or__ = _binary("Or")
    equals = _binary("Equal")
    at_least = _binary("Max")
    at_most = _binary("Min")

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def apply(self, operator: str, **attributes: Any) -> "Tensor":
        """Apply an operator that takes no other input, such as Exp."""
        return self.graph(operator, self, **attributes)

    def __neg__(self) -> "Tensor":
        return self.apply("Neg")

    def __sub__(self, other: Any) -> "Tensor":
        return self + -other

    def __abs__(self) -> "Tensor":
        return self.apply("Abs")

    def cast(self, dtype: str = "float64") -> "Tensor":
        """Convert to another type."""
        return self.apply("Cast", to=_TYPES[dtype])

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Keep within bounds, which may be arrays."""
        return self.at_least(low).at_most(high)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        """Choose by this condition."""
        return self.graph("Where", self, if_true, if_false)

    def columns(self, index: Any) -> "Tensor":
        """Take along the second axis."""
        return self.graph("Gather", self, np.asarray(index, np.int64), axis=1)

    def expanded(self, axis: int = -1) -> "Tensor":
        """Add an axis of length 1."""
        return self.graph("Unsqueeze", self, np.array([axis], np.int64))

    def reduce(self, operator: str = "Sum", axis: int = -1, keepdims: bool = False) -> "Tensor":
        """Take the Sum, Min or Max along an axis."""
        axes = np.array([axis], np.int64)
        return self.graph(f"Reduce{operator}", self, axes, keepdims=int(keepdims))

    def of(self, table: Array) -> "Tensor":
        """Return the table's entries at these whole numbers."""
        return self.graph("Gather", np.asarray(table, float), self.cast("int64"))

    def asinh(self) -> "Tensor":
        """Return the inverse hyperbolic sine."""
        size = abs(self)
        return (self < 0).where(-1, 1) * (size + (size * size + 1).apply("Sqrt")).apply("Log")

    def rank(self, rising: Array) -> "Tensor":
        """Count the entries of a rising table that lie below each value, by bisection."""
        n_steps = len(rising).bit_length()
        padded = np.r_[-np.inf, rising, np.full(2**n_steps - len(rising) - 1, np.inf)]
        count = (self > np.inf).cast()
        for step in (2**k for k in reversed(range(n_steps))):
            count = count + ((count + step).of(padded) < self).cast() * step
        return count

    def find(self, rising: Array) -> "Tensor":
        """Return each value's place in a rising table, or else the place after its last."""
        rank = self.rank(rising)
        return rank.of(np.r_[rising, np.nan]).equals(self).where(rank, len(rising))


def side_by_side(parts: list[Tensor]) -> Tensor:
    """Join tensors along their second axis."""
    return parts[0].graph("Concat", *parts, axis=1)
