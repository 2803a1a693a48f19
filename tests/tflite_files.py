"""Small .tflite files, written with LiteRT's own schema, and LiteRT's answers for them."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

SAME, VALID = 0, 1
RELU, RELU6, TANH = 1, 3, 4
ACTIVATION = "fusedActivationFunction"


@dataclass(frozen=True)
class Place:
    """A tensor, by its index in its subgraph."""

    index: int


class Net:
    """An operator's inputs are places, or else constants. A list of integers is one of type int32."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else schema.ModelT()
        if parent is None:
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.subgraphs, self.model.operatorCodes = [], []
        self.graph, self.index, self.feeds = schema.SubGraphT(), len(self.model.subgraphs), {}
        self.graph.tensors, self.graph.inputs, self.graph.outputs, self.graph.operators = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def __getitem__(self, place):
        return self.graph.tensors[place.index]

    def tensor(self, shape, dtype="f4", levels=None, **fields):
        """`levels` is a scale and a zero, and then an axis if they are lists."""
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT(**{"name": f"t{len(self.graph.tensors)}", "type": kind, "hasRank": True} | fields)
        tensor.shape = list(shape)
        if levels:
            scale, zero = (each.ravel().tolist() for each in np.broadcast_arrays(*levels[:2]))
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=zero, quantizedDimension=sum(levels[2:])
            )
        self.graph.tensors.append(tensor)
        return Place(len(self.graph.tensors) - 1)

    def input(self, array, levels=None, **fields):
        place = self.tensor(array.shape, array.dtype, levels, **fields)
        self.graph.inputs.append(place.index)
        self.feeds[self[place].name] = array
        return place

    def constant(self, array, levels=None, shape=None, **fields):
        if not isinstance(array, np.ndarray | np.generic):
            array = np.array(array, "f4" if np.array(array).dtype.kind == "f" and np.size(array) else "i4")
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), "u1")))
        return self.tensor(shape or array.shape, array.dtype, levels, buffer=len(self.model.buffers) - 1, **fields)

    def op(self, name, *inputs, options=None, custom=None, makes=("f4",), levels=None, shape=(), **fields):
        """`options` is the name of a table, without "Options", and `makes` has the type of each result."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
        self.model.operatorCodes.append(schema.OperatorCodeT(min(number, 127), name, version, number))
        places = [
            Place(-1) if each is None else each if isinstance(each, Place) else self.constant(each) for each in inputs
        ]
        results = [self.tensor(shape, dtype, levels) for dtype in makes]
        operator = schema.OperatorT(len(self.model.operatorCodes) - 1)
        operator.inputs, operator.outputs = ([each.index for each in side] for side in (places, results))
        if options:
            table = getattr(schema, f"{options}OptionsT")(**fields)
            if kind := getattr(schema.BuiltinOptions, f"{options}Options", 0):
                operator.builtinOptionsType, operator.builtinOptions = kind, table
            else:
                kind = getattr(schema.BuiltinOptions2, f"{options}Options")
                operator.builtinOptions2Type, operator.builtinOptions2 = kind, table
        if custom is not None:
            operator.customOptions = list(flexbuffers.Dumps(custom) if isinstance(custom, dict) else custom)
        self.graph.operators.append(operator)
        return results[0] if len(results) == 1 else results

    def conv(self, x, weights, bias, stride=1, padding=SAME, name="CONV_2D", **fields):
        options = {"CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D"}[name]
        fields = {"strideH": stride, "strideW": stride, "padding": padding} | fields
        return self.op(name, x, weights, bias, options=options, **fields)

    def pool(self, name, x, size, stride, padding=SAME, **fields):
        window = {"filterHeight": size[0], "filterWidth": size[1], "strideH": stride, "strideW": stride}
        return self.op(name, x, options="Pool2D", padding=padding, **window, **fields)

    def gives(self, *places):
        self.graph.outputs = [each.index for each in places]
        return self

    def packed(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def file(self):
        """The bytes, with each tensor's shape as LiteRT works it out. Unless it was given outputs, it has all ends."""
        if not self.graph.outputs:
            used = {index for each in self.graph.operators for index in each.inputs}
            self.graph.outputs = [i for each in self.graph.operators for i in each.outputs if i not in used]
        for each in _invoked(self.packed(), self.feeds).get_tensor_details():
            if each["index"] < len(self.graph.tensors):
                self.graph.tensors[each["index"]].shape = each["shape"].tolist()
        return self.packed()


def _invoked(data, feeds):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    inputs = {each["index"]: feeds[each["name"]] for each in interpreter.get_input_details()}
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, np.int32(array.shape))
    interpreter.allocate_tensors()
    for index, array in inputs.items():
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return interpreter


def litert(data, feeds):
    interpreter = _invoked(data, feeds)
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
