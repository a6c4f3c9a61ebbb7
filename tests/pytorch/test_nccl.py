"""Each collective through NCCL. One rank is all that NCCL allows on one GPU."""

import onnx.parser
import pytest
import subjit
import subjit.distributed
import torch
import torch.distributed as dist

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

MODEL = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
g (float[N, 96] x, float[96, 40] w) => (float[N, 40] y) { p = MatMul(x, w) y = Relu(p) }""")
RULES = {
    "all-reduce": {"x": 1, "w": 0},
    "all-gather": {"x": 0},
    "reduce-scatter": {"x": 1, "w": 0, "y": 0},
    "all-to-all": {"x": 0, "y": 1},
}


@pytest.fixture(scope="module", params=["gloo", "nccl"])
def communicator(request):
    """subjit's own adapter among the ranks of a group on the host, or PyTorch's."""
    dist.init_process_group(request.param, store=dist.HashStore(), rank=0, world_size=1)
    group = subjit.distributed.from_torch()
    yield subjit.distributed.with_nccl(group, "cuda:0") if request.param == "gloo" else group
    dist.destroy_process_group()


@pytest.mark.parametrize("collective", RULES)
def test_both_passes(communicator, collective):
    session = subjit.Session(
        MODEL.SerializeToString(), device="cuda", shard=RULES[collective], communicator=communicator
    )
    for rows in 7, 3000:
        x, w, dy = (
            torch.randint(-3, 4, shape, device="cuda").float()
            for shape in ((rows, 96), (96, 40), (rows, 40))
        )
        assert f"{collective} of" in session.explain({"x": x, "w": w})
        outputs, pullback = session.vjp({"x": x, "w": w}, wrt=["x", "w"])
        gradients = pullback({"y": dy})
        dp = dy * (x @ w > 0)
        assert torch.equal(torch.from_dlpack(outputs["y"]), (x @ w).relu())
        assert torch.equal(torch.from_dlpack(gradients["x"]), dp @ w.T)
        assert torch.equal(torch.from_dlpack(gradients["w"]), x.T @ dp)
