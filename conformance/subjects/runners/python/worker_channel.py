"""The socket to the suite. conformance/subjects/workers/message.hpp has the protocol."""

import os
import struct
from collections.abc import Sequence
from typing import BinaryIO

SOCKET = 3


def pack(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def unpack(field: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(field) // 8}q", field)


class Channel:
    def __init__(self) -> None:
        os.set_inheritable(SOCKET, False)  # A child that kept it would hide a crash.
        self.reader: BinaryIO = os.fdopen(SOCKET, "rb")
        self.writer: BinaryIO = os.fdopen(os.dup(SOCKET), "wb")

    def receive(self) -> list[bytes]:
        """No fields if the suite has finished."""
        count = unpack(self.reader.read(8))
        sizes = unpack(self.reader.read(8 * count[0])) if count else ()
        return [self.reader.read(size) for size in sizes]

    def send(self, *fields: str | bytes) -> None:
        parts = [f.encode(errors="replace") if isinstance(f, str) else f for f in fields]
        self.writer.write(pack([len(parts), *map(len, parts)]))
        self.writer.writelines(parts)
        self.writer.flush()
