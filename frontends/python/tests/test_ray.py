"""`executor="ray"` with a mock in Ray's place. ray_cluster.py has the tests on a real one."""

import sys
from unittest import mock

import pytest
import samewise as sw


@pytest.fixture
def ray():
    ray = mock.Mock()
    modules = {"ray": ray, "ray.util": ray.util, "ray.util.scheduling_strategies": mock.Mock()}
    with mock.patch.dict(sys.modules, modules):
        sys.modules.pop("samewise._ray", None)
        yield ray


def test_ray_is_never_started(ray):
    ray.is_initialized.return_value = False
    ray.nodes.return_value = []
    with pytest.raises(sw.UnavailableError, match=r"call ray\.init"):
        sw.conform("legacy", ops="neg", executor="ray")
    # Most of Ray's other calls would start it too.
    assert ray.method_calls == [mock.call.is_initialized()]


def test_the_cluster_that_the_caller_joined_is_used(ray):
    ray.is_initialized.return_value = True
    ray.nodes.return_value = []
    with pytest.raises(sw.UnavailableError, match="no node of the Ray cluster can open legacy"):
        sw.conform("legacy", ops="neg", executor="ray")
    ray.init.assert_not_called()
