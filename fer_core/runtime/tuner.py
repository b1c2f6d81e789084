"""Trials on Ray Tune. Tune places and reuses the actors; the dispatcher decides, and the ledger remembers.

To resume is to start a fresh Tuner for the remaining work: `Tuner.restore` reruns finished trials after a hard kill,
and can't extend a finished sweep.
"""

import errno
import logging
import os
import pickle
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from fer_core.console import say
from fer_core.records.ledger import Trial
from fer_core.records.logits import Logits
from fer_core.runtime.resources import Request
from fer_core.runtime.workers import Context
from fer_core.search.dispatch import Dispatcher, Failure, Success
from fer_core.settings.recipe import Recipe
from fer_core.training.fit import Diverged
from fer_core.training.images import Part, class_numbers

AUTOSCALING_LEAD = 8  # at least this many trials queue up beyond the cluster's size, so that it grows

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # when time is up, a fold in hand isn't waited for
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher sets the real limit, from the cluster's size
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class FoldRunner:
    context: Context
    folds: Sequence[Sequence[tuple[Part, Part]]]  # by outer split

    def __call__(self, recipe: Recipe, outer: int, fold: int) -> Success | Failure:
        import torch

        trainer, (train, held), started = self.context.trainer(), self.folds[outer][fold], time.time()
        try:
            fit = trainer.fit(recipe, train, held)
        except Diverged as error:
            return Failure("diverged", str(error))
        except torch.OutOfMemoryError as error:
            trainer.release()
            return Failure("memory", str(error))
        logits = Logits(held.ids, class_numbers([held], fit.classes), fit.logits)
        return Success(fit, logits, time.time() - started, ray.util.get_node_ip_address())


def run_trials(dispatcher: Dispatcher, runner: FoldRunner) -> Request:
    """Run until no work is left. Returns the request in force, which grows if trials run out of GPU memory."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with mock.patch.dict(os.environ, TUNE_SETTINGS), dispatcher.progress:
        while dispatcher.has_work():
            request = runner.context.request
            _fit(_Bridge(dispatcher, request), request, ray.put(runner))
            if dispatcher.out_of_memory and request.roomier() != request:
                say(f"Out of GPU memory, so each trial now takes {request.roomier().gpus:g} of a GPU.")
                runner = replace(runner, context=replace(runner.context, request=request.roomier()))
            dispatcher.out_of_memory = False
    return runner.context.request


def _fit(bridge: "_Bridge", request: Request, runner: ray.ObjectRef) -> None:
    bridge.runner = runner
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(_FoldTrainable, {"cpu": request.cpus, "gpu": request.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(bridge),
                scheduler=_Scheduler(bridge),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # in a notebook, the default leaves empty outputs
                stop=_Stopper(bridge),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if bridge.fatal:
        raise bridge.fatal


class _Bridge:
    """What Tune's searcher, scheduler and stopper share."""

    def __init__(self, dispatcher: Dispatcher, request: Request) -> None:
        self.dispatcher, self.request = dispatcher, request
        self.running: dict[str, Trial] = {}  # by Tune's own id
        self.runner: ray.ObjectRef | None = None
        self.fatal: Exception | None = None
        self._limit, self._measured = 0, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Tune pickles its parts for a restore that we never use

    def guarded(self, action: Callable[[], Any]) -> Any:
        """Tune would blame a trial for our own errors, such as a full disk. They end the sweep instead."""
        try:
            return None if self.fatal else action()
        except Exception as error:
            self.fatal = error
            return None

    def limit(self) -> int:
        """One trial more than fits, so a freed actor has work at once and the sampler sees nearly every result."""
        if time.monotonic() - self._measured > 1:
            slots = self.request.slots()
            self._limit = slots + (max(AUTOSCALING_LEAD, slots) if self.request.can_grow() else 1)
            self._measured = time.monotonic()
        return self._limit


class _Searcher(tune.search.Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        bridge = self._bridge
        must_regroup = bridge.dispatcher.out_of_memory and bridge.request.roomier() != bridge.request
        if bridge.fatal or must_regroup or not bridge.dispatcher.has_work():
            return None if bridge.running else self.FINISHED
        if len(bridge.running) >= bridge.limit() or not (trial := bridge.guarded(bridge.dispatcher.next_trial)):
            return None
        bridge.running[trial_id] = trial
        return {"work": _Work(bridge.runner, trial.recipe, trial.outer, len(trial.folds))}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if (trial := self._bridge.running.pop(trial_id, None)) and not self._bridge.dispatcher.is_out_of_time():
            cause = "Its worker died: it was killed, ran out of memory, or lost its node."
            self._bridge.guarded(lambda: self._bridge.dispatcher.record(trial, Failure("error", cause)))

    def save(self, checkpoint_path: str) -> None:
        """The ledger holds all that there is to save."""


class _Scheduler(FIFOScheduler):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        bridge = self._bridge
        outcome = pickle.loads(result.pop("outcome"))  # or Tune would keep every trial's last one
        if bridge.guarded(lambda: bridge.dispatcher.record(bridge.running[trial.trial_id], outcome)):
            return self.CONTINUE
        del bridge.running[trial.trial_id]
        return self.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """As FIFO does, without its walk over every trial that has ever run."""
        return next((trial for trial in tune_controller.get_live_trials() if trial.status == trial.PENDING), None)


class _Stopper(tune.Stopper):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._bridge.fatal is not None or self._bridge.dispatcher.is_out_of_time()


@dataclass(frozen=True)
class _Work:
    runner: Any  # a reference to the FoldRunner
    recipe: Recipe
    outer: int
    first_fold: int


class _FoldTrainable(tune.Trainable):
    """One step is one fold."""

    _runner: FoldRunner | None = None

    def step(self) -> dict[str, Any]:
        work = self.config["work"]
        try:
            self._runner = self._runner or ray.get(work.runner)
            outcome = self._runner(work.recipe, work.outer, work.first_fold + self.iteration)
        except Exception as error:
            is_full = getattr(getattr(error, "cause", error), "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            outcome = Failure("disk" if is_full else "error", traceback.format_exc())
        return {"outcome": pickle.dumps(outcome)}  # as bytes, which hold on to none of the object store's memory

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True
