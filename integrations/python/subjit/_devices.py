"""Which devices can be used."""

from dataclasses import dataclass

from subjit import _core


@dataclass(frozen=True)
class DeviceInfo:
    """`id` and `arch` are as the options "device" and "arch" take them."""

    id: str
    name: str
    arch: str
    error: str | None
    """Why the device cannot be used, or None if it can."""


def devices() -> list[DeviceInfo]:
    """Every usable device, and one item for each platform that has none."""
    return [DeviceInfo(id, name, arch, error or None) for id, name, arch, error in _core.devices()]
