"""Candidates that differ from the leader in their stabiliser."""

from dataclasses import replace
from typing import Any

from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.search.state import Search

_GRIDS: dict[str, tuple[Any, ...]] = {
    "floor": (1e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2),
    "tolerance": (0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3, 1.0),
    "replay": (0, 1, 2, 3, 5, 8, 12),
}


def tune_stabiliser(search: Search) -> None:
    """Walk each of the leader's settings along its grid for as long as the loss falls."""
    if search.settings.stabiliser or search.settings.dimension or search.leader.tuned:
        return
    search.stabiliser = search.leader.model.stabiliser or search.stabiliser
    for name, grid in _GRIDS.items():
        now = getattr(search.stabiliser, name)
        for values in ([x for x in grid if x > now], [x for x in grid[::-1] if x < now]):
            for value in values:
                search.tick("tuning the stabiliser")
                if not _improves(search, replace(search.stabiliser, **{name: value})):
                    break
            if getattr(search.stabiliser, name) != now:
                break
    search.best = replace(search.leader, tuned=True)


def _improves(search: Search, stabiliser: Stabiliser) -> bool:
    if stabiliser.floor * search.training.alphabet.outcomes > 0.5:
        return False
    model = replace(search.leader.model, stabiliser=stabiliser)
    candidate = replace(search.leader, model=model, loss=search.judge(model))
    search.offer(candidate)
    if search.leader is candidate:
        search.stabiliser = stabiliser
    return search.leader is candidate
