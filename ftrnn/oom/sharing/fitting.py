"""Fitting a fleet, and adapting to new sources: the pooled, the shared and each source's own model."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from ftrnn.budget import Budget
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.fitting import LEAST_HELD_OUT, Fit, run_search
from ftrnn.oom.search.settings import LearnerSettings
from ftrnn.oom.search.state import SearchEndedError
from ftrnn.oom.sharing.choice import choose
from ftrnn.oom.sharing.losses import Losses, judge, mean_bits
from ftrnn.oom.sharing.members import Choice, FleetReport, Member
from ftrnn.oom.sharing.operators import SharedOperators
from ftrnn.oom.sharing.search import SharingSearch, stop_if_late, train
from ftrnn.oom.sharing.sources import Corpora, joined, split
from ftrnn.oom.sharing.training import Trained, train_gains

# The shares of the time limit by which the stages end. Every source can fall back on the first.
_POOLED_BY, _CHOSEN_BY, _SHARED_BY, _OWN_BY = 0.6, 0.78, 0.85, 0.95


@dataclass(frozen=True)
class FleetData:
    whole: Corpora
    training: Corpora
    held_out: Corpora


def fit_pooled(settings: LearnerSettings, data: FleetData, budget: Budget) -> Fit:
    with _stage(budget, 0, _POOLED_BY) as stage:
        return run_search(settings, joined(data.whole), joined(data.training), joined(data.held_out), stage)


def fit_members(
    settings: LearnerSettings, pooled: Fit, data: FleetData, budget: Budget
) -> tuple[SharedOperators | None, dict[str, Member], FleetReport]:
    losses: dict[Choice, Losses] = {"pooled": judge(lambda _: pooled.winner, data.held_out)}
    with _stage(budget, _POOLED_BY, _CHOSEN_BY) as stage:
        search = SharingSearch(settings, pooled.winner, data.training, data.held_out, stage)
        with _stoppable(stage):
            search.run()
    trained = None
    if best := search.best:
        trained, losses["shared"] = best.trained, best.losses
        with _stage(budget, _CHOSEN_BY, _SHARED_BY) as stage, _stoppable(stage):
            stage.report(0, "sharing: learning from all the data")
            spreads = trained.operators.spreads
            trained = train(best.start, pooled.model, spreads, data.whole, partial(stop_if_late, stage))
    bits = {choice: mean_bits(each) for choice, each in losses.items()}
    with _stage(budget, _SHARED_BY, _OWN_BY) as stage:
        # The pooled model of one source is its own.
        own = _own_models(settings, data, stage) if len(data.whole) > 1 else {}
    with _stage(budget, _OWN_BY, 1) as stage:
        members = _members(settings, FleetReport(bits), losses, trained, own, data, stage)
    operators = None if trained is None else trained.operators
    return operators, members, FleetReport(bits, budget.cut_short, budget.interrupted)


def adapt_member(
    pooled: SequenceModel, operators: SharedOperators | None, report: FleetReport, corpus: Corpus, seed: int
) -> Member:
    """From this source's data alone. Ctrl-C gives it up."""
    settings, budget = LearnerSettings(kind=pooled.alphabet.kind, seed=seed), Budget()
    data = FleetData({"": corpus}, *split({"": corpus}, seed))
    losses: dict[Choice, Losses] = {"pooled": judge(lambda _: pooled, data.held_out)}
    trained = None
    if operators is not None:
        trial = train_gains(operators, data.training, lambda: None)
        losses["shared"] = judge(trial.model, data.held_out)
        trained = train_gains(operators, data.whole, lambda: None)
    own = _own_models(settings, data, budget)
    member = _members(settings, report, losses, trained, own, data, budget)[""]
    if budget.interrupted:
        raise KeyboardInterrupt
    return member


def _own_models(settings: LearnerSettings, data: FleetData, budget: Budget) -> dict[str, SequenceModel]:
    """Their searches never see the held-out data, which is so little that a winner on it would be luck."""
    models = {}
    names = [name for name, corpus in data.held_out.items() if corpus.size]
    for number, name in enumerate(names):
        with _stage(budget, number / len(names), 1, f"{name} alone") as stage:
            if model := _alone(settings, data.training[name], stage):
                models[name] = model
    return models


def _members(
    settings: LearnerSettings,
    report: FleetReport,
    losses: dict[Choice, Losses],
    trained: Trained | None,
    own: dict[str, SequenceModel],
    data: FleetData,
    budget: Budget,
) -> dict[str, Member]:
    losses = {**losses, "own": judge(own.__getitem__, {name: data.held_out[name] for name in own})}
    sizes = {name: corpus.size for name, corpus in data.whole.items()}
    members = {}
    for number, (name, corpus) in enumerate(data.whole.items()):
        choice = choose(name, "shared" if report.sharing_helps else "pooled", losses, sizes)
        if choice == "own":
            with _stage(budget, number / len(sizes), 1, f"{name} alone") as stage:
                again = _alone(settings, corpus, stage) if data.training[name].size < corpus.size else None
            members[name] = Member(corpus.size, own=again or own[name])
        else:
            members[name] = Member(
                corpus.size, trained.gains[name] if trained and choice == "shared" else None
            )
    return members


def _alone(settings: LearnerSettings, corpus: Corpus, budget: Budget) -> SequenceModel | None:
    """None if the data is too little to search on, or the search is cut short."""
    if corpus.size < LEAST_HELD_OUT:
        return None
    training, held_out = corpus.split(settings.seed)
    if held_out.size >= LEAST_HELD_OUT:
        with _stoppable(budget):
            stop_if_late(budget)
            fit = run_search(settings, corpus, training, held_out, budget)
            return None if fit.cut_short else fit.model
    return None


@contextmanager
def _stage(budget: Budget, first: float, last: float, title: str = "") -> Iterator[Budget]:
    """The part of a budget between two shares of it. If that is cut short, so is the whole."""

    def progress(done: float, note: str) -> None:
        budget.report(first if title else first + done * (last - first), title or note)

    stage = Budget(budget.remaining and max(budget.deadline(last).seconds_left, 1e-9), progress)
    stage.interrupted = budget.interrupted
    yield stage
    budget.interrupted |= stage.interrupted
    budget.ran_out |= stage.ran_out


@contextmanager
def _stoppable(budget: Budget) -> Iterator[None]:
    """Work that the fit can do without, if time or memory runs out or Ctrl-C comes."""
    with budget.interruptible(), suppress(SearchEndedError, TooLargeError):
        yield
