"""Turns a list of ONNX Runtime's execution providers into a device of subjit's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from subjit._devices import devices
from subjit._errors import Code, Error

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions = Sequence[Mapping[Any, Any]] | None

_CPU = "CPUExecutionProvider"
_SUBJIT = "SubjitExecutionProvider"
_REMOTE = "AzureExecutionProvider"  # Every wheel lists it, and it runs no standard op.
_GPUS = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
    "NvTensorRTRTXExecutionProvider": "cuda",
    "ROCMExecutionProvider": "hip",
    "MIGraphXExecutionProvider": "hip",
}


@dataclass(frozen=True)
class Choice:
    providers: dict[str, dict[str, str]]
    """The provider that subjit stands in for and then the CPU's, each with its options."""
    options: dict[str, str]
    """For subjit."""
    stream: int | None = None


def choose(providers: Providers, provider_options: ProviderOptions, *, fall_back: bool) -> Choice:
    """The first provider with a device. Skipping one warns, or without `fall_back` raises."""
    listed = _pair_up(providers, provider_options)
    for name, given in listed:
        if name == _CPU:
            break
        if name == _SUBJIT:
            return Choice({name: given, _CPU: {}}, given)
        if name == _REMOTE:
            continue
        reason: str | None = "subjit has no such device"
        if name in _GPUS:
            given = {"device_id": "0", **given}
            device = f"{_GPUS[name]}:{_integer(given, 'device_id')}"
            reason = _why_unusable(device)
            if reason is None:
                stream = _integer(given, "user_compute_stream") or None
                return Choice({name: given, _CPU: {}}, {"device": device}, stream)
        if not fall_back:
            raise Error(f"cannot use {name}: {reason}", Code.UNAVAILABLE)
        warnings.warn(f"skipping {name}: {reason}", RuntimeWarning, stacklevel=4)
    return Choice({_CPU: {}}, {"device": "cpu"} if listed else {})


def _pair_up(providers: Providers, options: ProviderOptions) -> list[tuple[str, dict[str, str]]]:
    if providers is None:
        return []
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError(f"providers is {providers!r}; expected a list")
    pairs: list[object]
    if options is None:
        pairs = [(each, {}) if isinstance(each, str) else each for each in providers]
    elif isinstance(options, Sequence) and len(options) == len(providers):
        pairs = list(zip(providers, options, strict=True))
    else:
        raise ValueError(f"provider_options is {options!r}; expected a dict for each provider")
    result = []
    for pair in pairs:
        match pair:
            case (str() as name, Mapping() as given):
                result.append((name, {str(key): str(value) for key, value in given.items()}))
            case _:
                raise ValueError(f"a provider is a name and a dict of options, not {pair!r}")
    return result


def _integer(options: Mapping[str, str], key: str) -> int:
    text = options.get(key, "0")
    if not text.isdecimal():
        raise ValueError(f"the provider option {key} is {text!r}; expected a number from 0")
    return int(text)


def _why_unusable(device: str) -> str | None:
    platform = device.partition(":")[0]
    found = [each for each in devices() if each.id.partition(":")[0] == platform]
    for each in found:
        if each.id == device or (each.id == platform and (each.error or device.endswith(":0"))):
            return each.error
    return f"there is no {device}, only {', '.join(each.id for each in found)}"
