"""Runs ONNX models, compiled just in time for CPUs and GPUs.

session = subjit.Session("model.onnx", device="cpu", threads=2)
outputs = session.run({"x": array})
"""

from subjit._core import Array, CancelToken, counters, trim_memory
from subjit._core import version as __version__
from subjit._custom import OpPlan, TensorType, register_op
from subjit._devices import DeviceInfo, devices
from subjit._errors import Code, Error
from subjit._inference_session import InferenceSession
from subjit._profile import Profile, ProfileRow
from subjit._session import Session, State, ValueInfo

__all__ = [
    "Array",
    "CancelToken",
    "Code",
    "DeviceInfo",
    "Error",
    "InferenceSession",
    "OpPlan",
    "Profile",
    "ProfileRow",
    "Session",
    "State",
    "TensorType",
    "ValueInfo",
    "__version__",
    "counters",
    "devices",
    "register_op",
    "trim_memory",
]
