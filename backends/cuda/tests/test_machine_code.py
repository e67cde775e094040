"""What ptxas made of the kernels where networks spend their time, for each card of the build."""

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

FOLDER = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"]).parent / "backends/cuda/real"
CARDS = sorted({file.suffixes[0][1:] for file in FOLDER.glob("*.sm_*.cubin")})
# In the order of float_type_of, with the instructions that an element may take at an H100's
# roofline.
ROOFLINE = {"f16": 28, "bf16": 28, "f32": 55}
INSTRUCTION_BYTES = 16
FRAME_SIZE = 0x11


@dataclass
class Code:
    instructions: int
    local_bytes: int  # Of a thread: its spills, and arrays that are not in registers.


def read_cubin(path):
    """By the kernel's name and variant."""
    data = path.read_bytes()
    (table,), (size, count, names) = (
        struct.unpack_from("<Q", data, 0x28),
        struct.unpack_from("<3H", data, 0x3A),
    )
    headers = [struct.unpack_from("<I20xQQ", data, table + i * size) for i in range(count)]

    def text(strings, at):
        return strings[at : strings.index(0, at)].decode()

    contents = [data[start : start + length] for _, start, length in headers]
    sections = {text(contents[names], h[0]): c for h, c in zip(headers, contents, strict=True)}
    symbols = [
        text(sections[".strtab"], at) for (at,) in struct.iter_unpack("<I20x", sections[".symtab"])
    ]
    kernels = {}
    info, at = sections[".nv.info"], 0
    while at < len(info):
        form, attribute, length = struct.unpack_from("<BBH", info, at)
        if attribute == FRAME_SIZE:
            symbol, frame = struct.unpack_from("<II", info, at + 4)
            if found := re.fullmatch(
                r"_ZN\w+\d([A-Za-z]+)ArgumentsELi(\d+)EEEvT_", symbols[symbol]
            ):
                code = sections[".text." + symbols[symbol]]
                kernels[found[1], int(found[2])] = Code(len(code) // INSTRUCTION_BYTES, frame)
        at += 4 + (length if form == 4 else 0)
    return kernels


def kernels_for(card):
    return {
        k: code for file in FOLDER.glob(f"*.{card}.cubin") for k, code in read_cubin(file).items()
    }


@pytest.mark.parametrize("card", CARDS or ["none"])
def test_no_hot_kernel_spills_or_uses_local_memory(card):
    hot = {
        "VectorChain", "FixedChain", "FloatPool", "Row", "Unpack", "ThinProduct", "TokenAttention",
        "TiledAttention", "Attention",
    }  # fmt: skip
    kernels = kernels_for(card)
    assert hot <= {name for name, _ in kernels}
    # The general interpreter picks its registers by number, so this shows that the test can see.
    assert kernels["Chain", 0].local_bytes > 0
    assert {k: c.local_bytes for k, c in kernels.items() if k[0] in hot and c.local_bytes} == {}


# The kernel, its form, and the elements that a thread takes in one pass through its code.
LOOPS = {
    "copy": ("FixedChain", 0, 8),
    "gelu": ("FixedChain", 4, 8),
    "bias + relu": ("FixedChain", 10, 8),
    "bias + addend + relu": ("FixedChain", 11, 8),
    "softmax": ("Row", 3, 32),
    "layer norm": ("Row", 5, 32),
}


@pytest.mark.parametrize("card", CARDS or ["none"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_is_within_twice_the_rooflines_instructions(card, loop):
    """It counts each instruction of the kernel once, those of branches not taken too."""
    name, form, elements = LOOPS[loop]
    kernels = kernels_for(card)
    counts = {
        dtype: kernels[name, 3 * form + i].instructions / elements
        for i, dtype in enumerate(ROOFLINE)
    }
    assert all(counts[dtype] <= 2 * ROOFLINE[dtype] for dtype in ROOFLINE), counts
