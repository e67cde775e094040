"""Files pass both ways between the C++ frontend and the safetensors package."""

import subprocess

import ml_dtypes
import numpy as np
import safetensors
from safetensors.numpy import save_file

TYPES = {
    **{f"{kind}{bits}": f"{kind}{bits // 8}" for kind in "iu" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"f{bits // 8}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}


def test_every_type_passes_both_ways(tmp_path):
    arrays = {name: np.array([[0, 1, 6]]).astype(dtype) for name, dtype in TYPES.items()}
    arrays |= {"größe": np.array(True), "none": np.zeros((0, 2), np.float32)}
    metadata = {"format": "pt", 'a "key"\n': "\x01 \\ 🙂"}
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    save_file(arrays, theirs, metadata)

    seen = subprocess.check_output(["copy_safetensors", theirs, ours], encoding="utf-8")
    expected = {f"{name} {name} 1x3 0 1 6" for name in TYPES}
    assert set(seen.splitlines()) == expected | {"größe bool scalar 1", "none f32 0x2"}

    written, read = (dict(safetensors.deserialize(file.read_bytes())) for file in (theirs, ours))
    assert read == written
    with safetensors.safe_open(ours, "numpy") as file:
        assert file.metadata() == metadata
