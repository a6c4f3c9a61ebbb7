"""Communicators, for a session that is split between ranks. Under mpiexec it needs none.

session = subjit.Session("model.onnx", shard={"w1": 1}, communicator=distributed.from_torch())
"""

from typing import Any

from subjit import _core
from subjit._core import Communicator
from subjit._session import encode_options

__all__ = ["Communicator", "from_mpi", "from_torch", "with_nccl"]

_CPU, _CUDA, _ROCM = 1, 2, 10  # DLPack's device types.


def from_mpi(comm: Any = None, *, rank_timeout: int | None = None) -> Communicator:
    """Of an mpi4py communicator, or by default of MPI_COMM_WORLD. All of its ranks must call it."""
    address = 0
    if comm is not None:
        from mpi4py import MPI

        address = MPI._addressof(comm)
    return _core.communicator_of_mpi(address, encode_options({"rank_timeout": rank_timeout}))


def with_nccl(host: Communicator, device: str, *, rank_timeout: int | None = None) -> Communicator:
    """For the ranks of `host`, over NCCL or RCCL on a GPU such as "cuda:0". All must call it."""
    settings = encode_options({"device": device, "rank_timeout": rank_timeout})
    return _core.communicator_of_nccl(host, settings)


def from_torch(group: Any = None) -> Communicator:
    """Of a torch.distributed process group, by default the world. Its own timeout applies."""
    import torch
    import torch.distributed as dist

    from subjit._torch_group import TorchGroup

    device = _CPU, 0
    if "gloo" not in dist.get_backend(group) and "nccl" in dist.get_backend(group):
        device = _ROCM if torch.version.hip else _CUDA, torch.cuda.current_device()
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    return _core.communicator_of_engine(TorchGroup(group, device[0] != _CPU), rank, ranks, *device)
