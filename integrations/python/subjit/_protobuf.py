"""As much of Protocol Buffers' wire format as it takes to skim an ONNX file or write a tiny one."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from subjit._errors import Code, Error

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {_VARINT: 0, 1: 8, 5: 4}  # By wire type, what follows a field's varints.


class Message(NamedTuple):
    """A range of a file that holds a message or a string. Nothing is read until it is asked for."""

    file: BinaryIO
    start: int
    end: int

    def fields(self) -> Iterator[tuple[int, "int | Message"]]:
        """Each field's number and value. Fixed-width fields are skipped."""
        file, at, end = self
        while at < end:
            file.seek(at)
            head = file.read(20)  # Two varints at their longest.
            try:
                key, used = _read_varint(head, 0)
                kind = key & 7
                if kind in (_VARINT, _DELIMITED):
                    number, used = _read_varint(head, used)
                start = at + used
                at = start + (number if kind == _DELIMITED else _FIXED_BYTES[kind])
            except LookupError:
                at = end + 1
            if at > end:
                message = f"the model is no valid ONNX file, before byte {file.tell()}"
                raise Error(message, Code.INVALID_ARGUMENT)
            if kind == _VARINT:
                yield key >> 3, number - (number >> 63 << 64)
            elif kind == _DELIMITED:
                yield key >> 3, Message(file, start, at)

    def text(self) -> str:
        self.file.seek(self.start)
        return self.file.read(self.end - self.start).decode(errors="surrogateescape")


class Fields:
    """The fields of a message by number. One that is absent reads as empty, or as `default`."""

    def __init__(self, message: Message | None) -> None:
        self._values: dict[int, list[int | Message]] = {}
        for number, value in message.fields() if message else ():
            self._values.setdefault(number, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._values

    def integer(self, number: int, default: int = 0) -> int:
        value = self._values.get(number, [default])[-1]
        return value if isinstance(value, int) else default

    def text(self, number: int) -> str:
        found = self._messages(number)
        return found[-1].text() if found else ""

    def texts(self, number: int) -> list[str]:
        return [message.text() for message in self._messages(number)]

    def child(self, number: int) -> "Fields":
        found = self._messages(number)
        return Fields(found[-1] if found else None)

    def children(self, number: int) -> Iterator["Fields"]:
        return map(Fields, self._messages(number))

    def _messages(self, number: int) -> list[Message]:
        return [value for value in self._values.get(number, ()) if isinstance(value, Message)]


def field(number: int, value: int | str | bytes) -> bytes:
    """An encoded field. A message is its fields, joined."""
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return _varint(number << 3 | _DELIMITED) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1
