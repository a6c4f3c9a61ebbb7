"""Compiled graphs in AOTAutograd's cache, so that another process neither traces nor translates.

PyTorch's key covers Dynamo's graph, its inputs and PyTorch's settings, and `_key` adds subjit's. An
entry has no machine code, which the library's own cache holds under keys of its own.
"""

import contextlib
import functools
import hashlib
import io
import operator
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._functorch import config
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache, FXGraphCacheMiss
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._inductor.output_code import OutputCode
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses import FakeTensor

from subjit import _core
from subjit._session import OptionValue, encode_options
from subjit.torch._launches import StaleError
from subjit.torch._report import Partition, publish

# These choose the ops and the layouts that PyTorch traces.
_SWITCHES = """
_get_cudnn_enabled _get_mkldnn_enabled _get_flash_sdp_enabled _get_mem_efficient_sdp_enabled
_get_math_sdp_enabled _get_cudnn_sdp_enabled _get_overrideable_sdp_enabled _get_sdp_priority_order
_get_math_sdp_allow_fp16_bf16_reduction
"""


class CompiledGraph(OutputCode):  # type: ignore[misc]
    """`module` takes its arguments as one list, which it empties."""

    def __init__(self, module: fx.GraphModule, partitions: Sequence[Partition]) -> None:
        super().__init__()
        self._content: tuple[fx.GraphModule, Sequence[Partition]] | None = module, partitions
        self._pickled = b""
        self._time_taken_ns = 0
        self._boxed_call = True  # PyTorch's wrappers copy it from the instance.

    def __call__(self, inputs: list[Any]) -> Any:
        assert self._content is not None
        return self._content[0].forward(inputs)

    def prepare_for_serialization(self) -> None:
        if self._content is not None:
            stream = io.BytesIO()
            _Pickler(stream).dump(self._content)
            self._content, self._pickled = None, stream.getvalue()

    def post_compile(self, *_: object) -> None:
        if self._content is not None:
            return
        try:
            with torch.utils._python_dispatch._disable_current_modes():
                content = pickle.loads(self._pickled)
        except StaleError as error:
            raise FXGraphCacheMiss from error
        self._content, self._pickled = content, b""
        for partition in content[1]:
            publish(partition)


def cached_compiler(compile_graph: Callable[[fx.GraphModule], CompiledGraph]) -> Any:
    def compile_module(module: fx.GraphModule, _: object) -> CompiledGraph:
        # No launch writes into a saved tensor. If it could, PyTorch would refuse `retain_graph`.
        if donated := torch._guards.TracingContext.get().fw_metadata.bw_donated_idxs:
            donated.clear()
        return compile_graph(module)

    return SerializableAOTDispatchCompiler(CompiledGraph, compile_module)


@contextlib.contextmanager
def caching(
    module: fx.GraphModule, options: Mapping[str, OptionValue], frozen: Mapping[str, Sequence[int]]
) -> Iterator[None]:
    """The backward graph is compiled at once, since PyTorch must save it under these settings."""
    settings = {"bundled_autograd_cache": True, "force_non_lazy_backward_lowering": True}
    if _has_constants(module):
        settings |= {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
    tag = f"{torch.compiler.config.cache_key_tag} subjit {_key(options, frozen)}"
    with config.patch(settings), torch.compiler.config.patch(cache_key_tag=tag):
        yield


def _has_constants(module: fx.GraphModule) -> bool:
    """PyTorch's key leaves out their values."""
    return any(torch.is_tensor(x) for each in module.modules() for x in vars(each).values())


def _key(options: Mapping[str, OptionValue], frozen: Mapping[str, Sequence[int]]) -> str:
    parts = (
        _core.version,
        _source_digest(),
        sorted(encode_options(options).items()),
        sorted(item for item in os.environ.items() if item[0].startswith("SUBJIT_")),
        frozen,
        [getattr(torch._C, name)() for name in _SWITCHES.split()],
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _source_digest() -> str:
    """A build between two releases has the version of one."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


class _Pickler(pickle.Pickler):
    """PyTorch's own pickling of a module traces it again."""

    def reducer_override(self, x: object) -> Any:
        if isinstance(x, OpOverload):
            return _find_op, (str(x),)
        if x is torch.ops.higher_order.with_effects:
            raise BypassAOTAutogradCache("PyTorch passes no tokens to a graph from its cache")
        if isinstance(x, HigherOrderOperator):
            return _find_op, (f"higher_order.{x.name()}",)
        if isinstance(x, fx.GraphModule):
            return _make_module, _describe(x)
        if isinstance(x, FakeTensor | torch.SymInt | torch.SymFloat | torch.SymBool):
            raise BypassAOTAutogradCache(f"a graph holds a {type(x).__name__}")
        return NotImplemented


class _NodeName(str):
    """Stands for a node among the arguments of another."""


def _find_op(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def _describe(module: fx.GraphModule) -> tuple[dict[str, Any], list[Any]]:
    nodes = module.graph.nodes
    names = [node.target for node in nodes if node.op in ("get_attr", "call_module")]
    rows = [
        (n.op, n.target, n.name, fx.map_arg((n.args, n.kwargs), lambda x: _NodeName(x.name)))
        for n in nodes
    ]
    return {name: operator.attrgetter(name)(module) for name in names}, rows


def _make_module(attributes: dict[str, Any], rows: list[Any]) -> fx.GraphModule:
    graph, nodes = fx.Graph(), dict[str, fx.Node]()
    for op, target, name, arguments in rows:
        args, kwargs = fx.node.map_aggregate(
            arguments, lambda x: nodes[x] if isinstance(x, _NodeName) else x
        )
        nodes[name] = graph.create_node(op, target, args, kwargs, name)
    return fx.GraphModule(attributes, graph)
