"""Running our functions on the cluster's workers."""

import ctypes
import itertools
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import ray

from fer_core.errors import UserError
from fer_core.runtime.cache import ClusterStore
from fer_core.runtime.resources import Request
from fer_core.training.job import Job

if TYPE_CHECKING:
    import torch

    from fer_core.training.trainer import Trainer

DEVICE_SHARE_FOR_DATA = 0.3  # of a trial's share of the card
TASK_RETRIES = 8  # after the death of a worker or its node
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h

# Read by PyTorch at its first allocation. Without huge pages, faults on each step's fresh tensors cost a tenth of it.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

_trainers: dict[str, "Trainer"] = {}


@dataclass(frozen=True, eq=False)
class Context:
    """What a worker needs to run any step of a sweep."""

    job: Job
    store: ClusterStore
    request: Request
    token: str = field(init=False, default_factory=lambda: uuid.uuid4().hex)

    def trainer(self) -> "Trainer":
        """This process's trainer, which lasts from one call to the next."""
        import torch

        from fer_core.training.trainer import Trainer

        torch.set_num_threads(self.request.cpus)
        if self.token not in _trainers:
            _reuse_freed_memory()
            device = worker_device()
            card = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else 0
            _trainers.clear()
            room = int(DEVICE_SHARE_FOR_DATA * self.request.gpus * card)
            _trainers[self.token] = Trainer(self.job, self.store, device, room)
        return _trainers[self.token]


def shared(value: Any) -> Any:
    """A reference that tasks take in place of `value`, which then travels to each node only once."""
    return ray.put(value)


def fetched(reference: Any) -> Any:
    return ray.get(reference)


def _reuse_freed_memory() -> None:
    """By default glibc hands large blocks back at once, and the kernel zeroes them again for the next batch."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt") and libc.mallopt(M_MMAP_THRESHOLD, 2**28):  # older versions refuse so high a threshold
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def worker_device() -> "torch.device":
    import torch

    torch.backends.cudnn.deterministic = True
    return torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class ClusterMap:
    """A `Mapper` that runs on workers, with only a few tasks' arguments in memory at a time."""

    request: Request
    gpu_bundle: int = 1  # calls per task on a GPU, where each task needs a process of its own

    def __call__(self, function: Callable[..., Any], work: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        cpus, gpus = self.request.cpus, self.request.gpus
        task = _call_each if not gpus else _call_each_on_gpu
        task = task.options(num_cpus=cpus, num_gpus=gpus, max_retries=TASK_RETRIES)
        numbered = enumerate(work)
        bundles = iter(lambda: list(itertools.islice(numbered, self.gpu_bundle if gpus else 1)), [])
        pending: list[ray.ObjectRef] = []
        while True:
            room = max(0, 2 * self.request.slots() + 2 - len(pending))
            pending += [task.remote(function, bundle, cpus) for bundle in itertools.islice(bundles, room)]
            if not pending:
                return
            done, pending = ray.wait(pending, timeout=5)
            try:
                finished = ray.get(done)
            except UserError as error:  # Ray wraps it in the worker's traceback
                raise getattr(error, "cause", error) from None
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                raise UserError(
                    "A worker keeps dying, most likely for lack of memory. Run fewer at once with --cpus-per-trial."
                ) from None
            yield from itertools.chain.from_iterable(finished)


def _each(function: Callable[..., Any], bundle: list[tuple[int, tuple[Any, ...]]], threads: int) -> list[Any]:
    import cv2

    cv2.setNumThreads(threads)
    results = []
    for position, arguments in bundle:
        try:
            values = [ray.get(value) if isinstance(value, ray.ObjectRef) else value for value in arguments]
            results.append((position, function(*values)))
        except RuntimeError as error:
            if type(error).__name__ != "OutOfMemoryError":  # PyTorch's, which not every task has imported
                raise
            raise UserError("Out of GPU memory. Give each trial more of a card with --gpus-per-trial.") from None
    return results


_call_each: Any = ray.remote(_each)
_call_each_on_gpu: Any = ray.remote(max_calls=1)(_each)  # CUDA can't move to another card once it has started
