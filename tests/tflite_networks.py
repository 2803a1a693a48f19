"""Networks that between them use every operator that is read. Each adds to a `Net`, whose ends are its outputs."""

import numpy as np
from tflite_files import ACTIVATION, RELU, RELU6, SAME, TANH, VALID, Net, schema

from support import normal

NETWORKS = {}


def network(build):
    NETWORKS[build.__name__] = build
    return build


def built(name):
    NETWORKS[name](net := Net())
    return net


def picture(net, shape=(1, 7, 10, 4)):
    """It comes from a convolution, so that what follows works beneath a transpose."""
    return net.conv(net.input(normal(*shape[:3], 3)), normal(shape[3], 1, 1, 3, seed=1), normal(shape[3], seed=2))


def levels(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min + 1, limits.max, shape).astype(dtype)


@network
def convolutions(net):
    x = picture(net)
    net.conv(x, normal(5, 3, 4, 4), normal(5), 2, **{ACTIVATION: RELU6})
    net.conv(x, normal(6, 2, 3, 2), normal(6), 1, VALID, strideW=3, dilationHFactor=2)
    net.conv(x, normal(5, 3, 3, 4), normal(5), 2, dilationHFactor=2, dilationWFactor=3)
    net.conv(x, normal(1, 3, 3, 8), normal(8), 2, name="DEPTHWISE_CONV_2D", depthMultiplier=2, **{ACTIVATION: RELU})
    for padding, size in (SAME, [14, 30]), (SAME, [13, 28]), (VALID, [15, 31]), (VALID, [16, 33]):
        settings = {"options": "TransposeConv", "padding": padding, "strideH": 2, "strideW": 3}
        net.op("TRANSPOSE_CONV", [1, *size, 2], normal(2, 3, 4, 4), x, normal(2), **settings)
    volume = net.op("RESHAPE", x, [1, 2, 7, 5, 4])
    net.op("CONV_3D", volume, normal(2, 3, 2, 4, 3), normal(3), options="Conv3D", strideD=1, strideH=2, strideW=1)


@network
def pools_and_resizing(net):
    x = picture(net)
    for name in "MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D":
        net.pool(name, x, (3, 2), 2)
        net.pool(name, x, (2, 2), 4)
        net.pool(name, x, (7, 10), 1, VALID)
    for name, table in ("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"):
        for fields in {}, {"alignCorners": True}, {"halfPixelCenters": True}:
            for size in [14, 23], [4, 5]:
                net.op(name, x, size, options=table, **fields)
    larger = net.op("DEPTH_TO_SPACE", picture(net, (1, 3, 2, 8)), options="DepthToSpace", blockSize=2)
    net.op("SPACE_TO_DEPTH", net.op("NEG", larger), options="SpaceToDepth", blockSize=2)
    net.op("RELU", larger)
    norm = {"radius": 1, "bias": 2.0, "alpha": 0.3, "beta": 0.6}
    net.op("LOCAL_RESPONSE_NORMALIZATION", x, options="LocalResponseNormalization", **norm)


@network
def products(net):
    x = picture(net)
    net.op("FULLY_CONNECTED", x, normal(3, 40), normal(3), options="FullyConnected", **{ACTIVATION: RELU})
    net.op("FULLY_CONNECTED", x, normal(3, 4), None, options="FullyConnected", keepNumDims=True)
    net.op("BATCH_MATMUL", x, normal(10, 2), options="BatchMatMul", adjX=True)
    net.op("BATCH_MATMUL", x, x, options="BatchMatMul", adjY=True)


@network
def arithmetic(net):
    x = picture(net, (1, 4, 4, 4))  # With axes of one length, a wrong order gives wrong numbers and no error.
    positive = net.op("EXP", x)
    for name in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "NEG",
        "ROUND",
        "SIGN",
        "SIN",
        "SQUARE",
        "TANH",
        "ZEROS_LIKE",
    ]:
        net.op(name, x)
    for name in ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LOG_SOFTMAX"]:
        net.op(name, x)
    for name in "LOG", "SQRT", "RSQRT":
        net.op(name, positive)
    for name in ["MAXIMUM", "MINIMUM", "POW", "PRELU", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"]:
        net.op(name, positive if name == "POW" else x, normal(4, 1, 4))
    for name, other in ("ADD", normal(4)), ("SUB", net.input(normal(4, 4))), ("MUL", 3.0), ("DIV", positive):
        net.op(name, other, x, options=name.title(), **{ACTIVATION: RELU6})
    net.op("ATAN2", x, normal(1, 4, 4, 4))
    net.op("ADD_N", x, positive, x)
    net.op("GELU", x, options="Gelu", approximate=True)
    net.op("LEAKY_RELU", x, options="LeakyRelu", alpha=0.3)
    net.op("SOFTMAX", x, options="Softmax", beta=0.5)
    net.op("L2_NORMALIZATION", x, options="L2Norm")
    net.op("FAKE_QUANT", x, options="FakeQuant", min=-1.1, max=2.0, numBits=4)
    net.op("CUMSUM", x, 2, options="Cumsum", exclusive=True, reverse=True)


@network
def logic(net):
    x, whole = picture(net, (1, 4, 4, 4)), net.input(np.int32([-7, 7, -6, 5]))
    names = ["LESS", "GREATER", "LESS_EQUAL", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]
    flags = [net.op(name, whole, [-7, 3, 0, 5], makes="?") for name in names]
    for name, pair in ("LOGICAL_AND", flags[:2]), ("LOGICAL_OR", flags[1:3]), ("LOGICAL_NOT", flags[3:4]):
        net.op(name, *pair, makes="?")
    for name in "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR":
        net.op(name, whole, [2, -2, 3, 2], makes=["i4"])
    above = net.op("GREATER", x, 0.5, makes="?")
    net.op("SELECT_V2", above, normal(4), x)
    net.op("SELECT", flags[0], normal(4, 4), net.op("RESHAPE", net.op("SUM", x, [1], options="Reducer"), [4, 4]))
    net.op("CAST", x, makes=["i4"])
    net.op("WHERE", flags[1], makes=["i8"])
    for name in "REDUCE_ANY", "REDUCE_ALL":
        net.op(name, above, [3], options="Reducer", makes="?")


@network
def reductions(net):
    x = picture(net, (2, 3, 3, 3))
    for name, axes in zip(
        ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"], ([1, 2], [1], [-1], [0, 0], 2), strict=True
    ):
        for keeps in False, True:
            net.op(name, x, axes, options="Reducer", keepDims=keeps)
    net.op("ARG_MAX", x, 1, options="ArgMax", outputType=schema.TensorType.INT64, makes=["i8"])
    net.op("ARG_MIN", x, [3], options="ArgMin", outputType=schema.TensorType.INT32, makes=["i4"])
    net.op("TOPK_V2", x, 2, makes=["f4", "i4"])


@network
def shapes(net):
    x = picture(net, (1, 4, 6, 4))
    net.op("RESHAPE", x, options="Reshape", newShape=[-1, 8])
    net.op("SQUEEZE", net.op("EXPAND_DIMS", x, -2), options="Squeeze", squeezeDims=[0])
    net.op("TRANSPOSE", x, [2, 3, 0, 1])
    net.op("CONCATENATION", normal(1, 4, 6, 1), x, x, options="Concatenation", axis=-1)
    net.op(
        "UNPACK",
        net.op("PACK", x, normal(1, 4, 6, 4), options="Pack", valuesCount=2, axis=2),
        options="Unpack",
        num=4,
        axis=1,
        makes=["f4"] * 4,
    )
    net.op("SPLIT", 2, x, options="Split", numSplits=2, makes=["f4"] * 2)
    net.op("SPLIT_V", x, [1, -1, 2], 2, options="SplitV", numSplits=3, makes=["f4"] * 3)
    net.op("PADV2", x, [[0, 0], [1, 2], [0, 3], [2, 1]], 7.0)
    for mode in 0, 1:
        net.op("MIRROR_PAD", x, [[0, 0], [1, 2], [3, 0], [0, 0]], options="MirrorPad", mode=mode)
    net.op("REVERSE_V2", x, [2])
    net.op("SLICE", x, [0, 1, 2, 1], [1, 2, -1, 3])
    masks = {"beginMask": 2, "endMask": 2, "shrinkAxisMask": 4}
    net.op("STRIDED_SLICE", x, [0, 0, -1, 3], [1, 0, 0, 0], [1, -1, 1, -2], options="StridedSlice", **masks)
    masks = {"ellipsisMask": 1, "newAxisMask": 2}
    net.op("STRIDED_SLICE", x, [0, 0, 1], [0, 0, 3], [1, 1, 1], options="StridedSlice", **masks)
    net.op("TILE", x, [2, 1, 1, 2])
    blocks = net.op("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [1, 2]])
    net.op("BATCH_TO_SPACE_ND", blocks, [3, 2], [[0, 1], [2, 0]])
    shape = net.op("SHAPE", x, options="Shape", outType=schema.TensorType.INT32, makes=["i4"])
    net.op("FILL", shape, 2.5)
    net.op("BROADCAST_TO", x, net.op("BROADCAST_ARGS", shape, [2, 1, 1, 1], makes=["i4"]))
    net.op("RANGE", 1, net.op("RANK", x, makes=["i4"]), 2, makes=["i4"])


@network
def indexing(net):
    x, places = picture(net, (2, 3, 4, 5)), net.input(np.int32([[2, 0], [1, 1]]))
    net.op("GATHER", x, places, options="Gather", axis=3)
    net.op("GATHER", x, places, options="Gather", axis=2, batchDims=1)
    net.op("GATHER_ND", x, [[1, 2], [0, 1]])
    net.op("EMBEDDING_LOOKUP", net.input(np.int32([3, 0])), normal(4, 3))
    net.op("SCATTER_ND", [[1], [1], [3]], net.input(normal(3, 2)), [4, 2])
    net.op("DYNAMIC_UPDATE_SLICE", x, normal(2, 1, 2, 5), net.input(np.int32([0, 1, 3, 0])))
    net.op("ONE_HOT", net.input(np.int32([[2, -1], [0, 1]])), 3, 5.0, -1.0, options="OneHot", axis=1)
    net.op("REVERSE_SEQUENCE", x, [3, 2], options="ReverseSequence", seqDim=2, batchDim=0)


def compressed(net, dense, block):
    """Sparse by rows, in blocks along them."""
    blocks = dense.reshape(len(dense), -1, block)
    is_stored, vector = blocks.any(2), schema.SparseIndexVector
    columns = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=vector.Int32Vector,
        arraySegments=schema.Int32VectorT([0, *is_stored.sum(1).cumsum()]),
        arrayIndicesType=vector.Uint8Vector,
        arrayIndices=schema.Uint8VectorT(is_stored.nonzero()[1].tolist()),
    )
    axes = [schema.DimensionMetadataT(denseSize=len(dense)), columns, schema.DimensionMetadataT(denseSize=block)]
    sparsity = schema.SparsityParametersT([0, 1, 2], [1], axes)
    return net.constant(blocks[is_stored], shape=dense.shape, sparsity=sparsity)


@network
def stored_weights(net):
    x = net.input(normal(2, 48))
    sparse = normal(24, 48) * (normal(24, 12, seed=3) > 0.5).repeat(4, 1)
    stored = [
        net.op("DEQUANTIZE", normal(24, 48).astype("f2")),
        net.op("DENSIFY", compressed(net, sparse, 4)),
        net.op("DEQUANTIZE", net.op("DENSIFY", compressed(net, sparse.astype("f2"), 1), makes=["f2"])),
        net.op("DEQUANTIZE", net.constant(levels("u1", 24, 48), (0.01, 100))),
        net.op("DEQUANTIZE", net.constant(levels("i1", 24, 48), (np.linspace(0.01, 0.02, 24), 0, 0))),
        net.op("DEQUANTIZE", net.constant(levels("u1", 72), (0.1, 0), (3, 48), type=schema.TensorType.INT4)),
    ]
    for weights in stored:
        net.op("FULLY_CONNECTED", x, weights, None, options="FullyConnected")


def fully_quantized(net, dtype):
    step = 0.03 / 256 ** (np.dtype(dtype).itemsize - 1)
    zero, kind, sums = {"u1": (120, "u1", "i4"), "i1": (-9, "i1", "i4"), "i2": (0, "i1", "i8")}[dtype]
    scales = 0.002 if dtype == "u1" else np.linspace(0.001, 0.003, 4)
    result = {"makes": [dtype], "levels": (2 * step, zero)}

    def weights(shape, axis, step):
        bias = net.constant((normal(4) / (scales * step)).astype(sums), (scales * step, 0, 0))
        return net.constant(levels(kind, *shape), (scales, 128 * (kind == "u1"), axis)), bias

    x = net.input(levels(dtype, 1, 6, 6, 3), (step, zero), name="picture")
    x = net.conv(x, *weights((4, 3, 3, 3), 0, step), **result, **{ACTIVATION: RELU6})
    padded = net.op("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]], **result)
    y = net.conv(
        padded, *weights((1, 3, 3, 4), 3, 2 * step), 1, VALID, "DEPTHWISE_CONV_2D", depthMultiplier=1, **result
    )
    y = net.op("ADD", x, y, options="Add", potScaleInt16=False, **result) if dtype != "i2" else y
    net.pool("MAX_POOL_2D", y, (2, 2), 2, **result)
    mean = net.op("MEAN", y, [1, 2], options="Reducer", **result)
    net.op("FULLY_CONNECTED", mean, *weights((4, 4), 0, 2 * step), options="FullyConnected", **result)
    net.op("QUANTIZE", net.op("DEQUANTIZE", y), makes=["u1"], levels=(0.1, 30))


QUANTIZED = ["u1", "i1", "i2"]
for _dtype in QUANTIZED:
    NETWORKS[f"quantized_{_dtype}"] = lambda net, dtype=_dtype: fully_quantized(net, dtype)


def lstm_weights(seed, plain):
    """Four cells. Unless it is plain, it has peepholes, a projection to three, and no input gate."""
    shapes = [(4, 2)] * 4 + [(4, 4 if plain else 3)] * 4 + [(4,)] * 7 + [(3, 4), (3,)]
    missing = (8, 9, 10, 15, 16) if plain else (0, 4, 8, 11)
    return [None if i in missing else normal(*shape, seed=seed + i) for i, shape in enumerate(shapes)]


@network
def recurrent(net):
    def states(*widths):
        return [net.tensor((3, width), isVariable=True) for width in widths]

    x, tanh = net.input(normal(3, 3, 2)), {ACTIVATION: TANH}
    one_way = {"options": "UnidirectionalSequenceLSTM", **tanh}
    name, norms = "UNIDIRECTIONAL_SEQUENCE_LSTM", [normal(4, seed=seed) for seed in range(4)]
    net.op(name, x, *lstm_weights(0, True), *states(4, 4), *norms, **one_way)
    net.op(name, x, *lstm_weights(9, False), *states(3, 4), timeMajor=True, cellClip=0.4, projClip=0.9, **one_way)
    both = *lstm_weights(20, True), *lstm_weights(40, True), *states(4, 4, 4, 4), *[None] * 9
    net.op("BIDIRECTIONAL_SEQUENCE_LSTM", x, *both, options="BidirectionalSequenceLSTM", mergeOutputs=True, **tanh)
    weights = normal(4, 2), normal(4, 4), normal(4)
    net.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *weights, *states(4), options="SequenceRNN", **tanh)


@network
def spectra(net):
    frames = net.input(normal(3, 1, 12))
    spectrum = net.op("RESHAPE", net.op("RFFT2D", frames, [1, 16], makes=["c8"]), [3, 9], makes=["c8"])
    net.op("COMPLEX_ABS", spectrum)
    plane = net.op("RFFT2D", net.input(normal(2, 3, 9)), [4, 8], makes=["c8"])
    net.op("REAL", plane)
    net.op("IMAG", plane)
    settings = {"window_size": 100, "stride": 70, "magnitude_squared": True}
    power = net.op("AudioSpectrogram", net.input(normal(300, 2)), custom=settings)
    limits = {"lower_frequency_limit": 90, "upper_frequency_limit": 3000}
    counts = {"filterbank_channel_count": 8, "dct_coefficient_count": 5}
    net.op("Mfcc", power, net.input(np.int32([8000])), custom=limits | counts)


@network
def control(net):
    def subgraph():
        inner = Net(net)
        return inner, inner.input(np.int32(0)), inner.input(normal(3)), inner.input(normal(3))

    (check, count, _, _), (body, i, x, gain) = subgraph(), subgraph()
    check.gives(check.op("LESS", count, 3, makes="?"))
    scaled = body.op("MUL", x, gain, options="Mul", shape=[3])
    body.gives(body.op("ADD", i, 1, options="Add", makes=["i4"]), body.op("SIN", scaled, shape=[3]), gain)
    start, indices = net.input(normal(3)), {"condSubgraphIndex": check.index, "bodySubgraphIndex": body.index}
    _, y, _ = net.op("WHILE", 0, start, normal(3, seed=1), options="While", makes=["i4", "f4", "f4"], **indices)
    first, second = Net(net), Net(net)
    for branch, name in (first, "EXP"), (second, "ABS"):
        branch.gives(branch.op(name, branch.input(normal(3)), shape=[3]))
    indices = {"thenSubgraphIndex": first.index, "elseSubgraphIndex": second.index}
    chosen = [net.op("IF", net.input(np.array([flag])), y, options="If", **indices) for flag in (True, False)]
    whole = {"name": "test.exp", "decompositionSubgraphIndex": first.index, "compositeAttributes": [0]}
    composite = net.op("STABLEHLO_COMPOSITE", y, options="StableHLOComposite")
    vars(net.graph.operators[-1].builtinOptions2).update(whole)
    net.gives(*chosen, composite)


@network
def suppression(net):
    corners = np.random.default_rng(0).random((30, 2), "f4")
    boxes, scores = net.input(np.hstack([corners, corners + 0.5])), net.input(normal(30))
    net.op("NON_MAX_SUPPRESSION_V4", boxes, scores, 12, 0.3, 0.0, makes=["i4", "i4"])
    net.op("NON_MAX_SUPPRESSION_V5", boxes, scores, 3, 0.3, 0.0, 0.0, makes=["i4", "f4", "i4"])


def detector(net, **settings):
    random = np.random.default_rng(0)
    anchors = np.hstack([random.random((40, 2), "f4"), np.full((40, 2), 0.5, "f4")])
    scores = random.permutation(160).reshape(1, 40, 4).astype("f4") / 160
    usual = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3, "nms_iou_threshold": 0.3}
    usual |= {"nms_score_threshold": 0.0, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    inputs = net.input(normal(1, 40, 4)), net.input(scores), anchors
    return net.op("TFLite_Detection_PostProcess", *inputs, custom=usual | settings, makes=["f4"] * 4)


@network
def detections(net):
    detector(net)
    detector(net, max_classes_per_detection=2, num_classes=4)
    detector(net, use_regular_nms=True, detections_per_class=2, max_detections=8, nms_score_threshold=0.5)
