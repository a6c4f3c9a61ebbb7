"""Random ops, in the form that kernels compute.

While AOTAutograd traces, `distributions` writes each op as a formula over draws of bits. `keys`
then makes all the draws of a graph functions of one key, which PyTorch's generator gives per call.
"""

from subjit.torch._random.distributions import random_rules
from subjit.torch._random.keys import share_key

__all__ = ["random_rules", "share_key"]
