"""Adapt a model to systems' logs: those in memory together, and those of a folder one by one."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ftrnn.budget import Budget, Deadline
from ftrnn.data.systems import Unread, for_each_system, system_by_system
from ftrnn.fleet.learn.adapt import adapted
from ftrnn.fleet.learn.log_units import with_log_units
from ftrnn.fleet.learn.ridge import with_own_ridges
from ftrnn.fleet.learn.unlabelled import with_unlabelled
from ftrnn.fleet.lessons import Lesson
from ftrnn.fleet.logs import Named
from ftrnn.fleet.model.fitted import Model, SystemFacts
from ftrnn.parallel import Workers


@dataclass(frozen=True)
class Teaching:
    model: Model
    seed: int
    shrink: bool
    update: bool
    descriptors: pd.DataFrame | None

    def of_all(
        self, systems: Named, workers: Workers, budget: Budget, skip_unusable: bool
    ) -> tuple[Model, list[str]]:
        """Also the systems that have learned something, in the model's order."""
        if isinstance(systems, Unread):
            changed, learned = self._one_by_one(systems, budget, skip_unusable)
        else:
            changed, learned = self._together(systems, workers, budget, skip_unusable)
        whole = changed
        if self.descriptors is not None:
            whole = with_unlabelled(changed, self.descriptors, [self.model.spelling(x) for x in systems])
        return whole, [
            name for name, x in whole.systems.items() if name in learned or x is not changed.systems.get(name)
        ]

    def _together(
        self, systems: Named, workers: Workers, budget: Budget, skip_unusable: bool
    ) -> tuple[Model, Collection[str]]:
        model, update = self.model, self.update
        systems = {model.spelling(name): tables for name, tables in systems.items()}
        lessons = for_each_system(systems, partial(Lesson.of, model, update=update), skip_unusable)
        labelled = {name: x.record for name, x in lessons.items() if x.record.labelled.any()}
        changed = adapted(
            model,
            labelled,
            workers,
            budget,
            seed=self.seed,
            shrink=self.shrink,
            skip_unusable=skip_unusable,
            descriptors=self.descriptors,
            updating=model.systems if update else (),
        )
        learned = {
            name: x
            for name, x in labelled.items()
            if changed.systems.get(name) is not model.systems.get(name)
        }
        before = model if update else None
        changed = with_own_ridges(with_log_units(changed, learned, before), learned, before)
        # A log that teaches nothing still warms the state up for the next.
        passed = {
            name: (x.ending if name in learned or name not in labelled else x.ending.unlearned, x.record)
            for name, x in lessons.items()
            if name in learned or name not in labelled or (update and name in model.systems)
        }
        return changed.with_bookmarks(passed, update), learned

    def _one_by_one(
        self, systems: Named, budget: Budget, skip_unusable: bool
    ) -> tuple[Model, Collection[str]]:
        added, learned = {}, set()
        for name, found in system_by_system(systems, partial(self._alone, budget.deadline()), skip_unusable):
            name = self.model.spelling(name)
            added[name] = found.facts, found.own
            learned |= found.learned
            budget.ran_out |= found.late
            budget.report(len(added) / len(systems), "adapting")
        model = self.model.with_added(added)
        return replace(model, cut_short=model.cut_short or budget.cut_short), learned

    def _alone(self, deadline: Deadline, name: str, tables: list[pd.DataFrame]) -> "_Taught":
        budget = Budget(None if np.isinf(deadline.at) else max(deadline.seconds_left, 1e-3))
        known_as = self.model.spelling(name)
        changed, learned = self._together({name: tables}, Workers(), budget, False)
        return _Taught(
            changed.systems[known_as], changed.own_of(known_as)[:, 0], set(learned), budget.ran_out
        )


@dataclass(frozen=True)
class _Taught:
    facts: SystemFacts
    own: np.ndarray
    learned: set[str]
    late: bool
