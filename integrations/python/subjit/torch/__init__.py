"""The backend of torch.compile(model, backend="subjit").

with subjit.torch.record() as partitions:
    torch.compile(model, backend="subjit")(x).sum().backward()
print(*partitions, sep="\\n")
"""

from subjit.torch._backend import backend
from subjit.torch._inspection import Explanation, explain, profile
from subjit.torch._report import HostNode, Partition, record

__all__ = ["Explanation", "HostNode", "Partition", "backend", "explain", "profile", "record"]
