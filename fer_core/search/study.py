"""One search: which configuration to try next, and when to give up on a trial. All of it is rebuilt from the ledger."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from fer_core.records.events import Status, TrialStarted
from fer_core.records.ledger import Ledger, Trial, trial_id
from fer_core.search.budget import SearchPlan
from fer_core.settings.recipe import Recipe
from fer_core.store.keys import seed_for

Method = Literal["tpe", "random", "grid"]
RANDOM_TRIALS = 5  # before TPE starts to model the results
TPE_TRIES, RANDOM_TRIES = 5, 50  # to find a configuration that is new
TPE_HISTORY = 100  # trials that TPE models: the best and the latest, so that a suggestion's cost stays level
RIVALS_TO_PRUNE = 4
MOST_SUGGESTIONS = 100  # that are offered for one trial

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Search:
    def __init__(self, ledger: Ledger, outer: int, plan: SearchPlan, method: Method, prune: bool) -> None:
        self.ledger, self.outer, self.name, self.space = ledger, outer, plan.name, plan.space
        self._plan, self._method, self._prune = plan, method, prune
        self.folds = ledger.header.identity.protocol.folds
        self._seed = seed_for(ledger.header.identity.protocol.seed, "search", outer, plan.name)
        self.trials = [trial for trial in ledger.trials.values() if (trial.outer, trial.search) == (outer, plan.name)]
        self._tried = {trial.recipe for trial in self.trials}
        self.budget = max(plan.budget, len(self._tried | set(plan.baselines)))
        self._grid = self.space.grid()
        self._frozen: dict[str, optuna.trial.FrozenTrial] = {}

    def unfinished(self) -> list[Trial]:
        def is_unfinished(trial: Trial) -> bool:
            return trial.status in ("running", "error") or (trial.status == "pruned" and not self._may_prune(trial))

        return list(filter(is_unfinished, self.trials))

    def has_budget(self) -> bool:
        return len(self.trials) < self.budget

    def start_trial(self, admits: Callable[[Recipe], bool] | None = None) -> Trial | None:
        """None if `admits` turns down every suggestion."""
        new = (recipe for recipe in self._suggestions() if recipe not in self._tried)
        if (recipe := next(filter(admits, itertools.islice(new, MOST_SUGGESTIONS)), None)) is None:
            return None
        id_, number = trial_id(self.outer, recipe), len(self.trials) + 1
        self.ledger.append(TrialStarted(trial=id_, number=number, outer=self.outer, search=self.name, recipe=recipe))
        self._tried.add(recipe)
        self.trials.append(self.ledger.trials[id_])
        return self.trials[-1]

    def status_after(self, trial: Trial, merit: float) -> Status:
        """What becomes of a trial whose next fold has had this `merit`.

        It is compared with its rivals on the same folds. After one fold it stops if it is behind three quarters of
        them, and later if it is behind half. Baselines always finish.
        """
        done = len(trial.folds) + 1
        if done == self.folds:
            return "complete"
        mean = (sum(fold.merit for fold in trial.folds) + merit) / done
        rivals = [rival.merit(done) for rival in self.trials if len(rival.folds) >= done]
        if not self._may_prune(trial) or len(rivals) < RIVALS_TO_PRUNE:
            return "running"
        behind = sum(rival > mean + 1e-12 for rival in rivals) / len(rivals)
        return "pruned" if behind > (0.75 if done == 1 else 0.5) else "running"

    def _may_prune(self, trial: Trial) -> bool:
        return self._prune and trial.recipe not in self._plan.baselines

    def _suggestions(self) -> Iterator[Recipe]:
        # Seeded by the trial's number, so that a resumed search doesn't repeat its earlier draws.
        seed = seed_for(self._seed, len(self.trials)) % 2**32
        draws = random.Random(seed)
        return itertools.chain(
            self._plan.baselines,
            self.space.starts,
            self._from_tpe(seed) if self._method == "tpe" and self.trials else [],
            (self.space.walk(lambda _, options: draws.choice(options)) for _ in range(RANDOM_TRIES))
            if self._method != "grid"
            else [],
            self._grid,
        )

    def _from_tpe(self, seed: int) -> "itertools.islice[Recipe]":
        settled = [trial for trial in self.trials if trial.status in ("complete", "pruned", "diverged")]
        best = sorted((trial for trial in settled if trial.status == "complete"), key=Trial.merit)[-TPE_HISTORY // 4 :]
        history = {trial.id: trial for trial in (*best, *settled[-TPE_HISTORY * 3 // 4 :])}
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=False)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials([self._as_optuna(trial) for trial in history.values()])
        return itertools.islice(iter(lambda: self._ask(study.ask()), None), TPE_TRIES)

    def _ask(self, asked: optuna.Trial) -> Recipe:
        def pick(name: str, options: Sequence[Any]) -> Any:
            if self.space.is_ordered(name):
                return options[asked.suggest_int(name, 0, len(options) - 1)]
            return options[asked.suggest_categorical(name, range(len(options)))]

        return self.space.walk(pick)

    def _as_optuna(self, trial: Trial) -> optuna.trial.FrozenTrial:
        """A pruned trial's partial score is never shown to the sampler as if it were a whole one."""
        if trial.id not in self._frozen:
            answers, params, distributions = self.space.picks(trial.recipe), {}, {}

            def pick(name: str, options: Sequence[Any]) -> Any:
                params[name], distributions[name] = options.index(answers[name]), self._distribution(name, options)
                return answers[name]

            self.space.walk(pick)
            is_complete = trial.status == "complete"
            self._frozen[trial.id] = optuna.trial.create_trial(
                state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
                value=trial.merit() if is_complete else None,
                intermediate_values={len(trial.folds): trial.merit()} if trial.status == "pruned" else {},
                params=params,
                distributions=distributions,
            )
        return self._frozen[trial.id]

    def _distribution(self, name: str, options: Sequence[Any]) -> BaseDistribution:
        """Optuna picks positions. For rates and depths they are integers, so that TPE knows which values are near."""
        if self.space.is_ordered(name):
            return IntDistribution(0, len(options) - 1)
        return CategoricalDistribution(range(len(options)))
