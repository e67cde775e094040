"""Weights are packed, and a change to one is never missed."""

import copy
import gc
import weakref

import numpy as np
import pytest
import samewise.pytorch
import torch
from samewise.pytorch import _program, _weights
from torch import nn

X = torch.randn(2, 4, generator=torch.Generator().manual_seed(0))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.eval()

    def forward(self, x):
        return self.norm(self.fc(x))


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """For each program that is compiled, how many weights it packs."""
    counts, compile_program = [], _program.Program.__init__

    def counting(self, graph, inputs, constants, engine):
        counts.append(len(constants))
        compile_program(self, graph, inputs, constants, engine)

    monkeypatch.setattr(_program.Program, "__init__", counting)
    monkeypatch.setattr(_weights, "_CALLS_BEFORE_PACKING", 4)
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield counts


def check(compiled, calls=1):
    for _ in range(calls):
        torch.testing.assert_close(compiled(X), copy.deepcopy(compiled._orig_mod)(X))


def fused_step(net):
    net.fc.weight.grad = torch.ones(4, 4)
    torch.optim.Adam([net.fc.weight], 0.5, fused=True).step()


CHANGES = {
    "in place": lambda net: net.fc.weight.mul_(2),
    "one element through .data": lambda net: net.fc.weight.data[2, 1].add_(1),
    "new .data": lambda net: setattr(net.fc.weight, "data", torch.randn(4, 4)),
    "transposed .data": lambda net: setattr(net.fc.weight, "data", net.fc.weight.data.t()),
    "a new parameter": lambda net: setattr(net.fc, "bias", nn.Parameter(torch.randn(4))),
    "a fused optimiser": fused_step,
    "load_state_dict": lambda net: net.load_state_dict(Net().state_dict()),
    "load_state_dict that assigns": lambda net: net.load_state_dict(
        Net().state_dict(), assign=True
    ),
    "NumPy": lambda net: net.fc.weight.detach().numpy().fill(3),
    "the storage": lambda net: net.fc.bias.untyped_storage().fill_(0),
    "running statistics": lambda net: (net.train()(X), net.eval()),
}


def test_each_kind_of_change_is_seen(compiles):
    net = Net()
    compiled = torch.compile(net, backend="samewise")
    for name, change in CHANGES.items():
        check(compiled, 10)
        assert compiles[-1] == 6, f"not packed before {name}"
        change(net)
        check(compiled)


@pytest.mark.parametrize("view", [torch.Tensor.numpy, np.from_dlpack])
def test_a_weight_that_numpy_already_sees_is_not_packed(compiles, view):
    net = Net()
    elements = view(net.norm.running_mean)
    compiled = torch.compile(net, backend="samewise")
    check(compiled)
    elements += 1
    check(compiled)
    assert compiles == [5]


def test_a_parameter_that_dlpack_already_holds_is_not_packed(compiles):
    net = Net()
    capsule = torch.utils.dlpack.to_dlpack(net.fc.weight)
    compiled = torch.compile(net, backend="samewise")
    check(compiled)
    torch.from_dlpack(capsule).add_(1)
    check(compiled)
    assert compiles == [5]


@pytest.mark.parametrize(("mode", "packed"), [("watched", 0), ("inputs", 0), ("frozen", 6)])
def test_shared_memory_is_only_packed_if_it_is_said_to_be_frozen(compiles, mode, packed):
    net = Net().share_memory()
    compiled = torch.compile(net, backend="samewise", options={"weights": mode})
    check(compiled, 10)
    assert compiles == [packed]
    net.fc.weight.add_(1)
    check(compiled)


def test_large_weights_that_cannot_be_watched_are_reported():
    with pytest.warns(RuntimeWarning, match="does not pack them"):
        check(torch.compile(nn.Linear(4, 2**16).share_memory(), backend="samewise"))


def test_a_change_is_seen_after_another_graph_has_packed_the_new_value():
    net = Net()
    compiled = torch.compile(net, backend="samewise")
    check(compiled, 2)
    net.fc.weight.data.add_(1)
    torch.compile(lambda x: net(x) + 1, backend="samewise")(X)
    check(compiled)


def test_each_instance_has_its_own_weights_and_takes_them_along(compiles):
    nets = [torch.compile(Net(), backend="samewise") for _ in range(3)]
    for net in nets * 6:
        check(net)
    assert sorted(compiles) == [0, 6, 6, 6]
    snapshots = list(map(weakref.ref, _weights._Snapshot.latest.values()))
    del nets[1:], net
    gc.collect()
    assert sum(snapshot() is None for snapshot in snapshots) >= 12


def test_a_new_type_is_seen():
    net, tokens = nn.Sequential(nn.Embedding(3, 4), nn.Linear(4, 4)), torch.tensor([1, 2])
    compiled = torch.compile(net, backend="samewise")
    for dtype in (torch.float32, torch.float32, torch.float64):
        net.to(dtype)
        torch.testing.assert_close(compiled(tokens), net(tokens))


def test_reading_a_weight_does_not_unpack_it(compiles):
    net = Net()
    compiled = torch.compile(net, backend="samewise")
    for _ in range(3):
        check(compiled)
        net.fc.weight.detach().numpy().sum()
    assert compiles == [6]


def test_weights_that_always_change_stop_being_packed(compiles):
    net = Net()
    compiled = torch.compile(net, backend="samewise")
    for _ in range(100):
        check(compiled)
        net.fc.weight.data.add_(0.01)
    assert len(compiles) <= 5


def test_a_module_that_was_made_in_inference_mode(compiles):
    with torch.inference_mode():
        net = Net()
        compiled = torch.compile(net, backend=samewise.pytorch.backend)
        check(compiled)
        net.fc.weight.add_(1)
        check(compiled)
    assert compiles == [6, 0]
