"""`conform` on a Ray cluster: each shard is a task, on a node that can open its backends."""

import collections
import itertools
import json
from dataclasses import dataclass
from typing import Any

from . import _native
from ._options import thread_count
from ._plugins import backends as found_backends
from ._plugins import context
from ._report import Report, merge
from ._suite import RunOptions, conform_locally, make_request
from .errors import UnavailableError

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError as error:
    raise UnavailableError('executor="ray" needs Ray: pip install "samewise[ray]"') from error

# Ops differ in cost, so small shards keep the nodes busy to the end.
_SHARDS_PER_SLOT = 3
_MOST_ATTEMPTS = 4
_RETRIED_ERRORS = (
    ray.exceptions.WorkerCrashedError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.TaskUnschedulableError,
    ray.exceptions.ObjectLostError,
    ray.exceptions.OutOfMemoryError,
)


@dataclass(frozen=True)
class _Node:
    id: str
    cpus: int
    gpus: int


@dataclass
class _Shard:
    backends: list[str]
    nodes: list[_Node]
    index: int
    count: int
    attempts: int = 0


def _probe(names: list[str]) -> dict[str, str | None]:
    """For each name, why this node cannot open it. No names means this node's default ones."""
    if not names:
        return {b.name: None for b in found_backends() if b.default and b.name != "reference"}
    reasons: dict[str, str | None] = dict.fromkeys(names)
    for name in names:
        try:
            _native.try_subjects(context(), make_request([name], {}))
        except UnavailableError as error:
            reasons[name] = str(error)
    return reasons


def _run_shard(backends: list[str], options: dict[str, Any]) -> Report:
    return conform_locally(backends, **options)


def _submit(task: Any, node: _Node, cpus: int, gpus: int, *arguments: Any) -> Any:
    """Ray shows a task only the GPUs that it asks for."""
    there = NodeAffinitySchedulingStrategy(node.id, soft=False)
    options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": there, "max_retries": 0}
    return ray.remote(task).options(**options).remote(*arguments)


def _live_nodes() -> list[_Node]:
    nodes = [
        _Node(node["NodeID"], *(int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU")))
        for node in ray.nodes()
        if node["Alive"]
    ]
    return [node for node in nodes if node.cpus > 0]


def _probe_result(node: _Node, names: list[str], pending: Any) -> dict[str, str | None]:
    for _ in range(_MOST_ATTEMPTS):
        try:
            return dict(ray.get(pending))
        except _RETRIED_ERRORS:
            pending = _submit(_probe, node, 1, node.gpus, names)
    return {}


def _hosts_by_backend(names: list[str]) -> dict[str, list[_Node]]:
    probes = {node: _submit(_probe, node, 1, node.gpus, names) for node in _live_nodes()}
    answers = {node: _probe_result(node, names, pending) for node, pending in probes.items()}
    hosts = {}
    for name in names or dict.fromkeys(itertools.chain(*answers.values())):
        reasons = {node: answer[name] for node, answer in answers.items() if name in answer}
        hosts[name] = [node for node, reason in reasons.items() if reason is None]
        if not hosts[name]:
            why = (
                "; ".join(sorted(set(map(str, reasons.values())))) or "no node with a CPU answered"
            )
            raise UnavailableError(f"no node of the Ray cluster can open {name}: {why}")
    if not hosts:
        raise UnavailableError("no node of the Ray cluster has a backend but the reference")
    return hosts


class _Dispatcher:
    """Gives each node as many shards as it has room for, and a lost shard to any node again."""

    def __init__(self, shards: list[_Shard], cpus: int, options: dict[str, Any]) -> None:
        self.waiting = list(shards)
        self.running: dict[Any, tuple[_Shard, _Node]] = {}
        self.cpus, self.options = cpus, options

    def fill_nodes(self) -> None:
        live = set(_live_nodes())
        load = collections.Counter(node for _, node in self.running.values())
        for shard in list(self.waiting):
            nodes = [node for node in shard.nodes if node in live]
            if not nodes:
                raise UnavailableError(f"every node that can open {shard.backends} was lost")
            node = max(nodes, key=lambda node: node.cpus - load[node] * self.cpus)
            if load[node] >= max(node.cpus // self.cpus, 1):
                continue
            on_gpu = any(name.partition(":")[0] == "cuda" for name in shard.backends)
            options = {**self.options, "shard": (shard.index, shard.count)}
            cpus, gpus = min(self.cpus, node.cpus), node.gpus if on_gpu else 0
            task = _submit(_run_shard, node, cpus, gpus, shard.backends, options)
            self.running[task] = shard, node
            self.waiting.remove(shard)
            load[node] += 1

    def next_report(self) -> tuple[_Shard, Report]:
        while True:
            self.fill_nodes()
            (task,), _ = ray.wait(list(self.running))
            shard, _ = self.running.pop(task)
            try:
                return shard, ray.get(task)
            except _RETRIED_ERRORS as error:
                shard.attempts += 1
                if shard.attempts == _MOST_ATTEMPTS:
                    lost = f"shard {shard.index}/{shard.count} was lost {shard.attempts} times"
                    raise UnavailableError(lost) from error
                self.waiting.append(shard)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error


def _with_default_subjects(report: Report) -> Report:
    """The tasks were given names, but the caller gave none."""
    fields = report.to_dict()
    fields["shard"]["default_subjects"] = True
    return Report.from_json(json.dumps(fields))


def conform_on_ray(names: list[str], selection: dict[str, Any], options: RunOptions) -> Report:
    if not ray.is_initialized():
        # Starting it opens ports, asks cloud metadata addresses, and may join a stranger's cluster.
        raise UnavailableError(
            'executor="ray" needs a cluster, and Samewise starts none; call ray.init(...) first'
        )
    # With one thread a backend's races would not show.
    cpus = thread_count(options.get("threads")) or 2
    shards = []
    # Neighbours that share their nodes share their tasks, and so the work of the reference.
    for nodes, group in itertools.groupby(_hosts_by_backend(names).items(), lambda item: item[1]):
        backends = [name for name, _ in group]
        count = _SHARDS_PER_SLOT * sum(max(node.cpus // cpus, 1) for node in nodes)
        shards += [_Shard(backends, nodes, index + 1, count) for index in range(count)]
    remote = {**options, **selection, "threads": cpus, "baseline": None, "progress": None}
    dispatcher = _Dispatcher(shards, cpus, remote)
    progress = options.get("progress")
    reports: dict[int, Report] = {}
    try:
        while len(reports) < len(shards):
            shard, report = dispatcher.next_report()
            reports[id(shard)] = report
            if progress is not None:
                progress(len(reports), len(shards))
    except KeyboardInterrupt as interruption:
        interruption.shards = list(reports.values())  # type: ignore[attr-defined]
        interruption.add_note(
            "The reports of the finished shards are in this exception's `shards`."
        )
        raise
    finally:
        for task in dispatcher.running:
            ray.cancel(task)
    parts = [reports[id(shard)] for shard in shards]
    return merge(
        parts if names else map(_with_default_subjects, parts), baseline=options.get("baseline")
    )
