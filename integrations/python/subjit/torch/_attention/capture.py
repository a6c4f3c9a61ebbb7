"""Turns PyTorch's attention into the ops of `sdpa` while AOTAutograd traces.

scaled_dot_product_attention is taken before PyTorch picks a kernel for it, which would make a mask
a bias, or spell out the scores. Tensor subclasses, vmap and direct calls still reach those kernels'
ops, so these are decomposed too.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true

from subjit.torch._attention.formulas import Formula, positions
from subjit.torch._attention.sdpa import Differentiable, attention, attention_backward
from subjit.torch._ops.indexing import inverse
from subjit.torch._ops.own import arrange
from subjit.torch._ops.random import draw_bits
from subjit.torch._sizes import hints, stride_order

aten = torch.ops.aten

_SDPA = aten.scaled_dot_product_attention.default
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# The compiler's kernels take these. Otherwise the scores are stored, which suits only few keys.
_FUSED_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_MAX_FUSED_HEAD = 256
_MAX_STORED_KEYS = 1024
_MAX_RANK = 7  # Groups add one.
_EFFICIENT_ROWS = 32  # That op pads its logsumexp to a multiple of this.


@contextlib.contextmanager
def capturing(takes_dropout: bool) -> Iterator[None]:
    """Only PyTorch's tracers look at an op's Python kernels, so eager code is not affected."""
    others = dict(_SDPA.py_kernels)
    _SDPA.py_kernels[_COMPOSITE] = functools.partial(_scaled_dot_product_attention, takes_dropout)
    _SDPA._dispatch_cache.clear()
    try:
        yield
    finally:
        _SDPA.py_kernels.clear()
        _SDPA.py_kernels.update(others)
        _SDPA._dispatch_cache.clear()


def _suits(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    tensors = [x for x in (q, k, v, mask) if x is not None]
    for x in tensors:
        if type(x) not in (FakeTensor, FunctionalTensor, Tensor) or x.is_nested:
            return False
        if x.layout != torch.strided or x.ndim > _MAX_RANK or free_unbacked_symbols(x):
            return False
    if not (q.is_cpu or q.is_cuda) or any(x.ndim < 2 or x.numel() == 0 for x in (q, k, v)):
        return False
    if q.dtype in _FUSED_DTYPES and all(x.shape[-1] <= _MAX_FUSED_HEAD for x in (q, v)):
        return True
    is_short: bool = statically_known_true(k.shape[-2] <= _MAX_STORED_KEYS)
    return is_short and q.dtype in (*_FUSED_DTYPES, torch.float64)


def _is_transformed() -> bool:
    """Whether more may be asked of an op than one backward pass."""
    return bool(
        torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or getattr(torch._dynamo.config, "trace_autograd_ops", False)
    )


def _untraced(op: Formula, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own op checks the arguments, and tells the results' layouts. Nothing that is
    traced may use their sizes."""

    def stand_in(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        empty = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
        return empty.requires_grad_(x.requires_grad)

    with disable_proxy_modes_tracing():
        return op(*map(stand_in, args), **{name: stand_in(x) for name, x in kwargs.items()})


def _group_size(q: Tensor, k: Tensor) -> int:
    if q.shape[-3] == k.shape[-3]:
        return 1
    size = int(q.shape[-3] // k.shape[-3])
    torch._check(q.shape[-3] == size * k.shape[-3])
    return size


def _with_rank(mask: Tensor | None, rank: int) -> Tensor | None:
    return mask if mask is None or mask.ndim == rank else mask[(None,) * (rank - mask.ndim)]


def _scaled_dot_product_attention(
    takes_dropout: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    theirs = functools.partial(_SDPA._op_dk, _COMPOSITE, scale=scale, enable_gqa=enable_gqa)
    suits_dropout = 0 <= dropout <= 1 if takes_dropout else dropout == 0
    if _is_transformed() or not _suits(q, k, v, mask) or not suits_dropout:
        return theirs(q, k, v, mask, dropout, is_causal)
    promised = _untraced(theirs, q, k, v, mask, dropout, is_causal)
    if enable_gqa and k.shape[-3] != v.shape[-3]:
        k, v = (x.repeat_interleave(_group_size(q, x), -3) for x in (k, v))
    groups = _group_size(q, k) if enable_gqa else 1
    if hints(q.shape[:-1]) != hints(promised.shape[:-1]):
        others = [(*x.shape[:-3], 1) if enable_gqa else x.shape[:-2] for x in (k, v)]
        q = q.expand(*torch.broadcast_shapes(q.shape[:-2], *others), -1, -1)
    seed = draw_bits((), q.device) if dropout else None
    order = stride_order(promised)
    y = Differentiable.apply(
        q, k, v, _with_rank(mask, q.ndim), seed, dropout, is_causal, groups, scale, order
    )
    return _with_gaps(y, promised, order)


def _with_gaps(y: Tensor, promised: Tensor, order: list[int]) -> Tensor:
    """For flash attention PyTorch pads each head, and returns a slice."""
    shape, strides = hints(promised.shape), hints(promised.stride())
    *outer, inner = (axis for axis in order if shape[axis] != 1 or axis == y.ndim - 1)
    if not outer or inner != y.ndim - 1 or strides[outer[-1]] <= shape[-1]:
        return y
    size, order = int(y.shape[-1]), [*(axis for axis in order if axis != inner), inner]
    padded = F.pad(y.permute(order), [0, strides[outer[-1]] - size])
    return padded.contiguous().permute(inverse(order))[..., :size]


def _arguments_of(op: Any, args: Any, kwargs: Any) -> tuple[dict[str, Any], list[Any] | None]:
    """A fused op's arguments by name, and as `attention` takes them, unless it stays in PyTorch."""
    schema = op._schema.arguments
    given = {each.name: each.default_value for each in schema}
    given |= dict(zip(given, args, strict=False)) | kwargs
    q, k, v = given["query"], given["key"], given["value"]
    mask, is_causal = given.get("attn_mask", given.get("attn_bias")), given["is_causal"]
    # The other pass may be PyTorch's, so both must mean the same by a seed and by a logsumexp.
    # AOTriton's is in base 2 before 0.11, and which AOTriton these versions have varies by build.
    may_be_base_2 = torch.version.hip and torch.__version__ < "2.9" and "cpu" not in op.name()
    if given["dropout_p"] or given.get("return_debug_mask") or may_be_base_2:
        return given, None
    if not _suits(q, k, v, mask):
        return given, None
    if is_causal and "flash" in op.name() and "cpu" not in op.name():
        # This op's diagonal ends at the last key, where the others' starts at the first.
        shape = q.shape[-2], k.shape[-2]
        rows, columns = (positions(shape, axis, q.device) for axis in (-2, -1))
        mask, is_causal = columns <= rows + (shape[1] - shape[0]), False
    mask, groups = _with_rank(mask, q.ndim), _group_size(q, k)
    return given, [q, k, v, mask, None, 0.0, is_causal, groups, given["scale"]]


def _forward_rule(op: Any, *args: Any, **kwargs: Any) -> Any:
    given, arguments = _arguments_of(op, args, kwargs)
    if arguments is None:
        return NotImplemented
    promised = _untraced(op, *args, **kwargs)
    y, logsumexp = attention(*arguments, stride_order(promised[0]))
    logsumexp = torch.where(logsumexp == -math.inf, 0, logsumexp)
    if promised[1].ndim == 4:
        logsumexp = logsumexp.unsqueeze(-1)
    elif not given.get("compute_log_sumexp", True):
        logsumexp = logsumexp[..., :0]
    elif "efficient" in op.name() and not torch.version.hip:
        logsumexp = F.pad(logsumexp, [0, -y.shape[2] % _EFFICIENT_ROWS], value=math.inf)
    # The rest are the two lengths, and tensors that only dropout and packed sequences need.
    rest, lengths = [*promised[2:]], [x.shape[-2] for x in arguments[:2]]
    for i, x in enumerate(rest):
        if x is not None:
            rest[i] = (
                y.new_zeros(x.shape, dtype=torch.long) if torch.is_tensor(x) else lengths.pop(0)
            )
    return y, arrange(logsumexp, stride_order(promised[1])), *rest


def _backward_rule(op: Any, dy: Tensor, *args: Any, **kwargs: Any) -> Any:
    given, arguments = _arguments_of(op, (dy, *args), kwargs)
    if arguments is None:
        return NotImplemented
    promised = _untraced(op, dy, *args, **kwargs)
    logsumexp = given["logsumexp"].flatten(2)[..., : dy.shape[2]]
    mask_needs_gradient = arguments[3] is not None and given.get("grad_input_mask", [False])[-1]
    gradients = attention_backward(*arguments, dy, given["out"], logsumexp, mask_needs_gradient)
    results = [
        None if like is None else arrange(x, stride_order(like))
        for x, like in zip(gradients, promised, strict=False)
    ]
    return (*results, *[None] * (len(promised) - len(results)))


def fused_op_rules() -> dict[Any, Formula]:
    kernels = "flash_attention_for_cpu flash_attention efficient_attention cudnn_attention"
    return {
        op: functools.partial(rule, op)
        for kernel in kernels.split()
        for suffix, rule in (("", _forward_rule), ("_backward", _backward_rule))
        for op in [getattr(aten, f"_scaled_dot_product_{kernel}{suffix}").default]
    }
