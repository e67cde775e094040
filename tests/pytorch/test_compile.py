"""`torch.compile(backend="samewise")` behaves as eager PyTorch does."""

import copy
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import samewise as sw
import torch
from samewise.pytorch import FallbackWarning, _program, explain
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error::samewise.pytorch.FallbackWarning")


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def compiled(function, **options):
    return torch.compile(function, backend="samewise", fullgraph=True, options=options)


def convnet():
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout(0.3)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 3))


def test_training_gives_eagers_weights_statistics_and_random_numbers():
    def train(net, call):
        torch.manual_seed(1)
        optimiser = torch.optim.SGD(net.parameters(), 0.1)
        for _ in range(3):
            optimiser.zero_grad()
            x = torch.randn(5, 2, 6, 6).to(memory_format=torch.channels_last)
            F.cross_entropy(call(x), torch.randint(3, [5])).backward()
            optimiser.step()
        return net.state_dict(), torch.get_rng_state()

    net = convnet()
    twin = copy.deepcopy(net)
    assert_close(train(net, compiled(net)), train(twin, twin))


def test_random_ops_draw_what_eager_draws():
    def noisy(x):
        y = F.dropout(x.t(), 0.4).t() + torch.rand(3) + F.dropout1d(x, 0.5) + torch.randn_like(x)
        return y * x.new_empty(9, 1).bernoulli_(0.5) + torch.bernoulli(y.sigmoid())

    x = torch.randn(9, 3)
    with torch.random.fork_rng():
        found = compiled(noisy)(x)
    assert_close(found, noisy(x))


def test_mutated_inputs_and_aliases():
    def function(x, y):
        x[1:].mul_(2)
        z = x + y
        return x[0], z, z.t()[1:], z.clone(), y.clone(), torch.zeros(3), torch.zeros(3)

    def run(call):
        x, y = torch.arange(6.0).view(2, 3), torch.ones(3)
        call(x.clone(), y)[-1].add_(5)
        outputs = call(x, y)
        for place, output in enumerate(outputs):
            output.add_(10**place)
        return x, y, outputs

    assert_close(run(compiled(function)), run(function), check_stride=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_outputs_have_eagers_strides(dynamic):
    def function(x, w):
        y = F.conv2d(x, w)
        q = x.transpose(1, 2).contiguous().transpose(1, 2)
        attended = F.scaled_dot_product_attention(q, q, q)
        return y, y[:, 1:, ::2], x.mT + 1, attended, F.adaptive_avg_pool2d(y, 1)

    call = torch.compile(function, backend="samewise", dynamic=dynamic)
    for side in (5, 7)[: 1 + dynamic]:
        x, w = (
            torch.randn(2, 3, side, 6).to(memory_format=torch.channels_last),
            torch.randn(4, 3, 2, 2),
        )
        assert_close(call(x, w), function(x, w), check_stride=True)


def test_autocast():
    net, x = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8)), torch.randn(4, 8)

    def step(call):
        with torch.autocast("cpu"):
            y = call(x)
        return y, torch.autograd.grad(y[:, 0].float().sum(), list(net.parameters()))

    assert_close(step(compiled(net)), step(net), atol=0.05, rtol=0.02)


@pytest.mark.parametrize(
    ("function", "index"),
    [
        (lambda x, i: F.embedding(i, x), -1),
        (lambda x, i: x[i], 3),
        (lambda x, i: x.gather(0, i[None]), -1),
        (lambda x, i: x.index_put((i,), x[:1]), -4),
        (lambda x, i: F.cross_entropy(x[:1], i), 2),
        (lambda x, i: 7 // i, 0),
    ],
)
def test_a_bad_index_raises_eagers_kind_of_error(function, index):
    x, call = torch.randn(3, 2), compiled(function)
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(x, torch.tensor([index]))
    with pytest.raises((IndexError, RuntimeError), match=r"out of|ZeroDivision") as found:
        call(x, torch.tensor([index]))
    assert found.type is eager.type
    assert_close(call(x, torch.tensor([1])), function(x, torch.tensor([1])))


def test_an_op_that_samewise_lacks_is_left_to_pytorch_and_reported():
    def function(x):
        pooled = F.avg_pool2d(torch.lgamma(x.exp()), 2, divisor_override=3)
        return pooled.sin(), F.avg_pool2d(x, 2)

    x, call = torch.randn(1, 4, 4), compiled(function)
    with pytest.warns(FallbackWarning) as caught:
        assert_close(call(x), function(x))
    assert re.search(
        r"aten.lgamma.default at test_compile.py:\d+: .*no such", str(caught[0].message)
    )
    assert re.search(r"aten.avg_pool2d.default .*divisor", str(caught[1].message))
    places = explain(call, x)
    assert [p.op for p in places if p.where == "PyTorch"] == [
        "aten.lgamma.default",
        "aten.avg_pool2d.default",
    ]
    assert {p.op for p in places if p.backends == ("onednn",)} >= {"exp", "sin", "avg_pool"}
    with pytest.raises(Exception, match=r"fallback is off[^@]*lgamma"):
        compiled(function, fallback=False)(x)


def test_shapes_that_depend_on_data():
    def function(x):
        return x[x > 0].exp().sum() + x.nonzero().shape[0]

    call = compiled(function)
    with pytest.warns(FallbackWarning):
        for x in (torch.randn(6), torch.zeros(6), torch.ones(6)):
            assert_close(call(x), function(x))


def test_changing_sizes_stop_compiling_until_they_recur(monkeypatch):
    monkeypatch.setattr(_program, "_COMPILES_PER_STEP", 3)
    call = torch.compile(lambda x: x.exp()[1:] / x.shape[0], backend="samewise", dynamic=True)

    def backends_of(size):
        x = torch.randn(size)
        return set(explain(lambda: assert_close(call(x), x.exp()[1:] / size)).backends)

    with pytest.warns(FallbackWarning, match="sizes keep changing"):
        assert [backends_of(n) for n in range(4, 10)] == [{"onednn"}] * 3 + [{"pytorch"}] * 3
    assert [backends_of(9) for _ in range(4)] == [{"pytorch"}] * 2 + [{"onednn"}] * 2


def test_attention_and_the_norms_stay_whole():
    def function(x, w):
        y = F.rms_norm(F.layer_norm(F.group_norm(x, 2), [8]), [8], w)
        y = w * (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6))
        return F.scaled_dot_product_attention(y, y, y, is_causal=True)

    inputs, call = (torch.randn(1, 2, 3, 8), torch.randn(8)), compiled(function)
    assert_close(call(*inputs), function(*inputs))
    ops = [place.op for place in explain(call, *inputs) if place.op != "broadcast"]
    assert ops == ["group_norm", "layer_norm", "rms_norm", "rms_norm", "attention"]


def test_threads_share_a_module():
    net = convnet().eval().requires_grad_(False)
    call = compiled(net)
    batches = [torch.randn(2 + i % 3, 2, 6, 6) for i in range(40)]
    call(torch.randn(7, 2, 6, 6)), call(torch.randn(8, 2, 6, 6))
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(call, batches)), list(map(net, batches)))


def test_options_and_the_variable_choose_the_backends(monkeypatch):
    x = torch.tensor([0.5, 2.5])
    assert compiled(lambda x: x.round(), backends="legacy")(x).tolist() == [1, 3]
    monkeypatch.setenv("SAMEWISE_BACKENDS", "reference")
    assert explain(compiled(lambda x: x.round()), x).backends == {"reference": 1}
    with pytest.raises(Exception, match="'backend' is none of backends"):
        compiled(lambda x: x + 1, backend="legacy")(x)


ONE_POOL = """
import os, sys, numpy, samewise
assert "torch" not in sys.modules
import torch
torch.ones(999, 999).exp()
threads = len(os.listdir("/proc/self/task"))
samewise.function(lambda x: samewise.exp(x @ x))(numpy.ones((999, 999), "f"))
assert len(os.listdir("/proc/self/task")) == threads
"""


def test_samewise_imports_no_framework_and_shares_its_threads_with_a_later_one():
    variables = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", ONE_POOL], check=True, env=variables)


def test_the_examples_of_the_page():
    page = (Path(__file__).parents[2] / "docs/torch-compile.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "page"})


class RoundsItsGradient(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 2

    @staticmethod
    def backward(_, dy):
        return (dy.sign() / 2).round() + dy


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = convnet()

    def forward(self, x):
        return RoundsItsGradient.apply(self.net(x))


def test_diff_judges_a_backend_on_the_gradients_too():
    net, x = Odd(), torch.randn(5, 2, 6, 6)
    before = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    assert sw.diff(compiled(net), x, backends="onednn").passed
    report = sw.diff(compiled(net), x, backends="legacy")
    assert report.findings[0].cause.id == "ties-away-from-zero"
    assert '"gradients"' in str(report)
    assert_close((net.state_dict(), torch.get_rng_state()), before)
    assert all(weight.grad is None for weight in net.parameters())


def test_diff_knows_a_module_that_was_compiled_in_place():
    net = Odd()
    net.compile(backend="samewise")
    assert '"gradients"' in str(sw.diff(net, torch.randn(5, 2, 6, 6), backends="legacy"))
