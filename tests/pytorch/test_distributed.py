"""Two gloo ranks train with compiled models as they do in eager mode.

This file is also the program of a rank: test_distributed.py RANK STORE.
"""

import datetime
import os
import subprocess
import sys

import pytest
import subjit.torch
import torch
import torch.distributed as dist
from compiling import reasons
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

RANKS = 2


class Blocks(nn.Sequential):
    def forward(self, x):
        """Dynamo starts at no frame of PyTorch's own."""
        for block in self:
            x = block(x)
        return x


def data_parallel(model, prepare):
    """Small buckets make Dynamo split the graph, to overlap it with the reductions."""
    dist._DEFAULT_FIRST_BUCKET_BYTES = 1000
    return prepare(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.001))


def fully_sharded(model, prepare):
    mesh = init_device_mesh("cpu", (RANKS,))
    for i, block in enumerate(model):
        model[i] = fully_shard(prepare(block), mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model, prepare):
    plan = {"*.0": ColwiseParallel(), "*.2": RowwiseParallel()}
    return prepare(parallelize_module(model, init_device_mesh("cpu", (RANKS,)), plan))


def train(distribute, prepare):
    torch.manual_seed(0)
    model = Blocks(*(Blocks(nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 8)) for _ in range(2)))
    model = distribute(model, prepare)
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    torch.manual_seed(1 if distribute is tensor_parallel else dist.get_rank())
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 8)).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def run_rank(rank, store):
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(store, RANKS),
        rank=rank,
        world_size=RANKS,
        timeout=datetime.timedelta(minutes=5),
    )
    for distribute in data_parallel, fully_sharded, tensor_parallel:
        want = train(distribute, lambda model: model)
        for _ in "traced", "cached":
            torch.compiler.reset()
            with subjit.torch.record() as partitions:
                assert_close(train(distribute, torch.compile(backend="subjit")), want)
            kinds = {p.kind for p in partitions if p.compiled_nodes}
            assert kinds == {"forward", "backward"}, (distribute, kinds)
            assert all("c10d" in op for op in reasons(partitions)), reasons(partitions)
        print(distribute.__name__, flush=True)
    dist.destroy_process_group()


def test_ddp_fsdp2_and_tensor_parallelism(device, tmp_path):
    if device != "cpu":
        pytest.skip("the ranks run on the CPU")
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), tmp_path / "store"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(RANKS)
    ]
    try:
        for rank in ranks:
            passed = rank.communicate()[0].split()
            assert passed[-3:] == ["data_parallel", "fully_sharded", "tensor_parallel"]
            assert rank.returncode == 0
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
