"""PyTorch's side of training.py. It prints what training_step prints."""

import argparse
import json
import time

import numpy as np
import torch
from safetensors.torch import load_file
from torchvision.models import resnet50
from turn import memory_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=["channels_last", "contiguous_format"])
    for name in ("batch", "steps", "threads"):
        parser.add_argument(name, type=int)
    parser.add_argument("weights")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    layout = getattr(torch, arguments.layout)

    # Python and its imports are not counted, and neither is the file of weights.
    base_mib = memory_mib("VmRSS:")
    network = resnet50()
    network.load_state_dict(load_file(arguments.weights))
    network.to(memory_format=layout)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-3, momentum=0.9, fused=True)
    index = np.arange(arguments.batch * 3 * 224 * 224, dtype=np.uint32)
    pixels = (index * index * np.uint32(2654435761) >> 8).astype(np.float32) * 2**-23 - 1
    images = torch.from_numpy(pixels).reshape(-1, 3, 224, 224).contiguous(memory_format=layout)
    labels = torch.arange(arguments.batch)

    steps = []
    for _ in range(arguments.steps):
        start = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        steps.append({"ms": (time.perf_counter() - start) * 1000, "loss": loss.item()})
    peak_mib = memory_mib("VmHWM:") - base_mib
    print(json.dumps({"version": torch.__version__, "steps": steps, "peak_mib": peak_mib}))


if __name__ == "__main__":
    main()
