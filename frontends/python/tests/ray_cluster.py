"""conform on a local Ray cluster of two nodes. It needs Ray, so pytest runs it only by name."""

import os

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Ray then binds to the loopback address, and does not look for the machine's public one.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import pytest
import ray
import samewise
from ray.cluster_utils import Cluster

OPS = ["round", "neg", "abs", "sign", "relu", "sqrt"]

# It declines every case. The first time that it is asked on a cluster, it kills Ray's worker.
KILLER = """
import os, pathlib, signal
def prepare(model, device):
    try:
        pathlib.Path(__file__).with_name("armed").unlink()
        os.kill(os.getppid(), signal.SIGKILL)
    except FileNotFoundError:
        pass
    raise NotImplementedError
"""

ON_ONE_NODE = """
import os
assert os.environ["NODE"] == "second", "this node lacks the device"
def prepare(model, device):
    raise NotImplementedError(os.environ["NODE"])
"""


@pytest.fixture(scope="module", autouse=True)
def cluster():
    local = Cluster()
    try:
        with pytest.MonkeyPatch.context() as patch:
            # Even with the dashboard and usage statistics off, that process would ask cloud
            # metadata services where it is.
            patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
            for name in "first", "second":
                patch.setenv("NODE", name)
                local.add_node(num_cpus=2, include_dashboard=False, node_ip_address="127.0.0.1")
        ray.init(address=local.address, _node_ip_address="127.0.0.1")
        yield
    finally:
        ray.shutdown()
        local.shutdown()


def test_with_a_worker_killed_on_the_way_the_report_is_that_of_one_machine(tmp_path):
    (tmp_path / "killer.py").write_text(KILLER)
    backends = ["legacy", "onednn", tmp_path / "killer.py"]
    alone = samewise.conform(backends, ops=OPS, threads=2)
    (tmp_path / "armed").touch()
    spread = samewise.conform(backends, ops=OPS, executor="ray")
    assert not (tmp_path / "armed").exists()
    assert alone.findings
    assert spread.to_json() == alone.to_json()


def test_shards_go_to_the_node_that_has_the_device(tmp_path):
    (tmp_path / "device.py").write_text(ON_ONE_NODE)
    report = samewise.conform([tmp_path / "device.py"], ops="neg,abs", executor="ray")
    assert "second" in {result.reason for result in report.results}
    with pytest.raises(samewise.UnavailableError, match=r"no node .* can open absent"):
        samewise.conform("absent", executor="ray")


def test_default_backends_and_errors_are_as_on_one_machine():
    spread = samewise.conform(ops="neg", executor="ray")
    assert spread.to_json() == samewise.conform(ops="neg", threads=2).to_json()
    with pytest.raises(samewise.InvalidArgumentError, match="rund"):
        samewise.conform("legacy", ops="rund", executor="ray")
