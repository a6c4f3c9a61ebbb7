"""Seeded one-node models of the general tensor ops, across opsets and with empty tensors.

The attributes stay where ONNX Runtime follows the specification, since it gives the answers.
"""

import numpy as np
from random_nodes import Node, generator

OPSETS = (7, 9, 10, 11, 12, 13, 17, 18, 21)


def any_shape(r, lowest_rank=1):
    """One in five is empty."""
    shape = [r.pick(1, 2, 3, 5, 17) for _ in range(r.int(lowest_rank, 4))]
    if shape and r.int(0, 4) == 0:
        shape[r.int(0, len(shape) - 1)] = 0
    return shape


def shrunk(r, shape):
    """A shape that broadcasts to `shape`."""
    return [r.pick(extent, extent, 1) for extent in shape[r.int(0, len(shape)) :]]


def with_list(node, name, values, input_since):
    """Adds a list that was an attribute before it became an input."""
    if node.opset < input_since:
        node.attributes[name] = values
    else:
        node.inputs.append(np.array(values, np.int64))
    return node


@generator
def arithmetic(r):
    shape, dtype = any_shape(r, 0), r.pick(np.float32, np.float64, np.int32, np.int64)
    a = (r.floats(*shrunk(r, shape)) * 9).astype(dtype)
    b = (r.floats(*shrunk(r, shape), low=1, high=4) * r.pick(-1, 1)).astype(dtype)
    exponent = np.abs(b).astype(r.pick(np.int32, np.int64))
    plain = r.pick("Add", "Sub", "Mul", "Div", "Less", "GreaterOrEqual", "Equal")
    return r.pick(
        Node(plain, 14, [a, b]),
        Node("Mod", 13, [a, b], {"fmod": int(a.dtype.kind == "f" or r.int(0, 1))}),
        Node("Pow", 15, [a, exponent]),
        Node(r.pick("Max", "Min"), 13, [a, b, -a]),
        Node(r.pick("Sum", "Mean"), 8, [r.floats(*shrunk(r, shape)) for _ in range(3)]),
        Node("Where", 16, [r.floats(*shape) > 0, a, b]),
        Node("PRelu", r.pick(7, 16), [r.floats(*shape), r.floats(*shrunk(r, shape))]),
        Node("Clip", 9, [r.floats(*shape)], {"min": r.maybe(-0.3), "max": r.maybe(0.4)}),
        Node("Clip", 13, [a, r.maybe(dtype(-2)), r.maybe(dtype(3))]),
    )


@generator
def reduction(r):
    kind = r.pick("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    shape = any_shape(r) if kind not in ("Mean", "LogSumExp") else r.ints(1, 6, r.int(1, 4))
    x = r.floats(*shape)
    if kind in ("Sum", "Mean", "L1", "SumSquare") and r.int(0, 1):
        x = (x * 50).astype(np.int32)
    node = Node(f"Reduce{kind}", r.pick(*OPSETS), [x], {"keepdims": r.int(0, 1)})
    axes = r.axes(x.ndim, r.int(0, x.ndim))
    return with_list(node, "axes", axes, 13 if kind == "Sum" else 18) if axes else node


@generator
def rows(r):
    x = r.floats(*r.ints(1, 6, r.int(1, 3)), r.pick(1, 7, 70, 300))
    ties = np.round(x * 3)
    opset, axis = r.pick(*OPSETS), r.pick(r.int(0, x.ndim - 1), x.ndim - 1)
    count = r.int(1, x.shape[axis])
    last = {"select_last_index": r.int(0, 1)} if opset >= 12 else {}
    flags = {"exclusive": r.int(0, 1), "reverse": r.int(0, 1)}
    scale = r.floats(*x.shape[axis:])
    return r.pick(
        Node(r.pick("Softmax", "LogSoftmax"), opset, [x * 30], {"axis": r.maybe(axis)}),
        Node("Hardmax", opset, [ties], {"axis": r.maybe(axis)}),
        Node(r.pick("ArgMax", "ArgMin"), opset, [ties], {"axis": axis, "keepdims": 0, **last}),
        Node("TopK", 9, [ties], {"axis": axis, "k": count}, 2),
        Node("TopK", 11, [ties, np.array([count])], {"axis": axis, "largest": r.int(0, 1)}, 2),
        Node("CumSum", 14, [ties, np.int32(axis - x.ndim)], flags),
        Node("LayerNormalization", 17, [x, scale, r.maybe(-scale)], {"axis": axis}, 2),
        Node("RMSNormalization", 23, [x, scale], {"axis": axis}),
    )


@generator
def slicing(r):
    x = r.floats(*any_shape(r))
    opset, axes = r.pick(*OPSETS), r.axes(x.ndim, r.int(1, x.ndim))
    node = Node("Slice", opset, [x])
    for name, far in (("starts", 2**63 - 1), ("ends", -(2**63))):
        with_list(node, name, [r.pick(far, 99, *r.ints(-6, 6, 5)) for _ in axes], 10)
    with_list(node, "axes", axes, 10)
    if opset >= 10:
        node.inputs.append(np.array([r.pick(1, 1, 2, -1, -3) for _ in axes]))
    return node


@generator
def padding(r):
    opset = r.pick(*OPSETS)
    mode = r.pick("constant", "reflect", "edge", "wrap" if opset >= 19 else "constant")
    x = r.floats(*r.ints(4, 7, r.int(1, 4)))
    pads = r.ints(-1 if mode == "constant" else 0, 3, 2 * x.ndim)
    node = with_list(Node("Pad", opset, [x], {"mode": mode}), "pads", pads, 11)
    if opset < 11:
        node.attributes["value"] = 1.5
    else:
        node.inputs.append(r.maybe(np.float32(1.5)))
    return node


@generator
def layout(r):
    shape, opset = any_shape(r), r.pick(*OPSETS)
    x, rank = r.floats(*shape), len(shape)
    axis, sizes = r.int(0, rank - 1), r.ints(0, 4, 3)
    pieces = [r.floats(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    split = Node("Split", opset, [np.concatenate(pieces, axis)], {"axis": axis}, 3)
    ones = r.axes(rank + 2, 2)
    image = r.floats(2, 8, 4, 6)
    return r.pick(
        Node("Concat", opset, pieces, {"axis": axis}),
        with_list(split, "split", sizes, 13),
        with_list(Node("Unsqueeze", opset, [x]), "axes", ones, 13),
        with_list(Node("Squeeze", opset, [np.expand_dims(x, ones)]), "axes", ones, 13),
        Node("Transpose", opset, [x], {"perm": r.maybe(r.axes(rank, rank))}),
        Node("Flatten", opset, [x], {"axis": r.int(0, rank)}),
        Node("Reshape", 14, [x, np.array(shape[::-1])], {"allowzero": 1}),
        Node("Reshape", opset, [image, np.array([0, -1, r.pick(3, 16)])]),
        Node("Tile", opset, [x, np.array(r.ints(0, 3, rank))]),
        Node("Expand", 13, [r.floats(*shrunk(r, shape)), np.array([2, *shape])]),
        Node("Trilu", 14, [x[None], np.int64(r.int(-3, 3))], {"upper": r.int(0, 1)}),
        Node("DepthToSpace", 13, [image], {"blocksize": 2, "mode": r.pick("DCR", "CRD")}),
        Node("SpaceToDepth", opset, [image], {"blocksize": 2}),
    )


@generator
def indexing(r):
    shape = r.ints(1, 6, r.int(2, 4))
    x, axis = r.floats(*shape), r.int(0, len(shape) - 1)
    along = r.indices(shape[axis], *[r.int(1, extent) for extent in shape])
    batch = r.int(0, 1)
    depth, count = r.int(1, len(shape) - batch), r.int(1, 5)
    tuples = np.stack([r.indices(n, *shape[:batch], count) for n in shape[batch:][:depth]], -1)
    first = r.indices(shape[0], count, 1)
    combine = {"reduction": r.pick("add", "mul", "max", "min")}
    lengths = np.array(r.ints(1, shape[0], shape[1]))
    return r.pick(
        Node("Gather", 13, [x, r.indices(shape[axis], *any_shape(r, 0)[:2])], {"axis": axis}),
        Node("GatherElements", 13, [x, along.astype(np.int32)], {"axis": axis}),
        Node("GatherND", 13, [x, tuples], {"batch_dims": batch}),
        Node("ScatterElements", 18, [x, along, r.floats(*along.shape)], {"axis": axis, **combine}),
        Node("ScatterND", 18, [x, first, r.floats(count, *shape[1:])], combine),
        Node("OneHot", 11, [along, np.int64(3), np.float32([2, 5])], {"axis": axis}),
        Node("ReverseSequence", 10, [x, lengths]),
    )


@generator
def matrix(r):
    m, k, n = (r.pick(0, 1, 1, 3, 8, 17, 33, 70) for _ in range(3))
    batch = r.ints(1, 3, r.int(0, 2))
    left, right = r.floats(*shrunk(r, batch), m, k), r.floats(*shrunk(r, batch), k, n)
    flips = {"transA": r.int(0, 1), "transB": r.int(0, 1)}
    a, b = (
        r.floats(*[m, k][:: 1 - 2 * flips["transA"]]),
        r.floats(*[k, n][:: 1 - 2 * flips["transB"]]),
    )
    factors = {"alpha": r.maybe(0.5), "beta": r.maybe(2.0)}
    equation = r.pick("bij,bjk->bki", "iij,j->i", "ab,bc,cd", "i,j", "bhqd,bkd->qhk", "ijk->kj")
    extents = dict(zip("abcdhijkq", r.ints(1, 6, 9), strict=True))
    terms = [r.floats(*map(extents.get, term)) for term in equation.split("->")[0].split(",")]
    size = r.int(1, 7)
    return r.pick(
        Node("MatMul", 13, [left, right]),
        Node("MatMul", 13, [r.floats(k + 1), r.floats(*batch, k + 1, n + 1)]),
        Node("MatMul", 13, [np.int32(left * 99), np.int32(right * 99)]),
        Node("Gemm", r.pick(7, 13), [a, b, r.floats(*shrunk(r, [m, n]))], flips | factors),
        Node("Einsum", 12, terms, {"equation": equation}),
        Node("Det", 11, [np.round(r.floats(*batch, size, size) * 2) / 2]),
    )


@generator
def ngrams(r):
    grams = [np.unique(r.indices(2, r.int(1, 12), length), axis=0) for length in (1, 2, 3)]
    grams = [r.rng.permutation(group) for group in grams]
    count, shortest = sum(map(len, grams)), r.int(1, 3)
    attributes = {
        "mode": r.pick("TF", "IDF", "TFIDF"),
        "min_gram_length": shortest,
        "max_gram_length": r.int(shortest, 3),
        "max_skip_count": r.pick(0, 1, 50),
        "pool_int64s": np.concatenate([group.ravel() for group in grams]).tolist(),
        "ngram_counts": [0, grams[0].size, grams[0].size + grams[1].size],
        "ngram_indexes": r.axes(count, count),
        "weights": r.maybe(r.floats(count).tolist()),
    }
    return Node("TfIdfVectorizer", 9, [r.indices(2, *r.pick([], [3]), r.int(1, 30))], attributes)
