"""What bundling needs of a 64-bit, little-endian ELF file, beyond what patchelf does."""

import re
import struct
from pathlib import Path

DYNAMIC, DYNAMIC_SYMBOLS = 6, 11  # Section types.
NEEDED, SONAME = 1, 14  # Tags of the dynamic section.
WEAK, UNIQUE = 2, 10  # Symbol bindings.
SYMBOL_SIZE = 24


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        (table,) = struct.unpack("<Q", self._read(0x28, 8))
        size, count = struct.unpack("<HH", self._read(0x3A, 4))
        # The type, offset, size and link of each.
        sections = [
            struct.unpack("<4xI16xQQI", self._read(table + i * size, 44)) for i in range(count)
        ]
        by_type = {section[0]: section for section in sections}
        self._symbols = by_type[DYNAMIC_SYMBOLS][1:3]
        self._strings = self._read(*sections[by_type[DYNAMIC][3]][1:3])
        self._tags = list(struct.iter_unpack("<qQ", self._read(*by_type[DYNAMIC][1:3])))

    def _read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def _texts(self, wanted: int) -> list[str]:
        starts = [value for tag, value in self._tags if tag == wanted]
        return [self._strings[i : self._strings.index(0, i)].decode() for i in starts]

    @property
    def needed(self) -> list[str]:
        return self._texts(NEEDED)

    @property
    def soname(self) -> str:
        return "".join(self._texts(SONAME))

    def newest_version(self, family: str) -> tuple[int, ...]:
        """The newest symbol version that it names: (2, 28) for "GLIBC" and GLIBC_2.28."""
        found = re.findall(rb"\0" + family.encode() + rb"_([\d.]+)(?=\0)", self._strings)
        return max((tuple(map(int, version.split(b"."))) for version in found), default=())

    def weaken_unique_symbols(self) -> None:
        """Lets its "unique" symbols follow the ordinary rules of lookup.

        The loader gives a unique symbol one definition in the whole process, even between
        libraries that cannot see each other. Two copies of libstdc++ would then share some of
        their locale facets' ids and not others, and a stream in either would crash.
        """
        symbols = bytearray(self._read(*self._symbols))
        for at in range(4, len(symbols), SYMBOL_SIZE):
            if symbols[at] >> 4 == UNIQUE:
                symbols[at] = WEAK << 4 | symbols[at] & 0xF
        with self.path.open("r+b") as file:
            file.seek(self._symbols[0])
            file.write(symbols)
