"""What a trial asks of the cluster, and how many trials the cluster can hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import ray

from fer_core.errors import UserError


@dataclass(frozen=True)
class Request:
    cpus: int
    gpus: float

    def slots_on(self, resources: Mapping[str, float]) -> int:
        by_cpu = int(resources.get("CPU", 0) // self.cpus)
        gpus = resources.get("GPU", 0)
        if not self.gpus:
            return by_cpu
        return min(by_cpu, int(gpus) * int(1 / self.gpus + 1e-6))

    def slots(self) -> int:
        """How many trials fit on the nodes that are up now."""
        return sum(map(self.slots_on, live_nodes()))

    def can_grow(self) -> bool:
        return any(map(self.slots_on, _addable_nodes()))

    def roomier(self) -> "Request":
        """The request to try after running out of GPU memory: half as many trials on a card."""
        return replace(self, gpus=min(1.0, 2 * self.gpus))


def choose_request(cpus: int, gpus: float | None, default_share: float, wait_for_nodes: bool) -> Request:
    """With `gpus` unset, trials take a share of a GPU if the cluster has one or can add one."""
    nodes = live_nodes() + _addable_nodes()
    if gpus is None:
        gpus = default_share if any(node.get("GPU") for node in nodes) else 0
    request = Request(cpus, gpus)
    if not wait_for_nodes and not any(map(request.slots_on, nodes)):
        have = "; ".join(f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes[:10])
        raise UserError(
            f"A trial needs {cpus} CPUs and {gpus:g} GPUs, and no node has that. The nodes have: {have}. "
            "Lower --cpus-per-trial or --gpus-per-trial, or pass --wait-for-nodes if more will join."
        )
    return request


def live_nodes() -> list[Mapping[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _addable_nodes() -> list[Mapping[str, float]]:
    """The kinds of node that an autoscaler may add."""
    config = ray._private.state.state.get_cluster_config()
    return [dict(group.resources) for group in config.node_group_configs if group.max_count] if config else []
