"""Classic POMDPs: the default fit's test loss over the true model's, as the data grows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import Row
from benchmarks.oom.harness import run, timed
from ftrnn.oom import Pomdp, SequenceLearner, SequenceModel, read_pomdp

PROBLEMS = ("tiger.95", "paint.95", "cheese.95", "4x3.95", "shuttle.95", "network")
LENGTHS = (10**4, 10**5, 10**6)


def reactive_policy(pomdp: Pomdp) -> Any:
    """Each observation favours its own action, four to one."""
    table = {
        observation: {
            action: (4 if at == number % len(pomdp.actions) else 1) / (len(pomdp.actions) + 3)
            for at, action in enumerate(pomdp.actions)
        }
        for number, observation in enumerate(pomdp.observations)
    }

    def policy(history: Sequence[tuple[Any, Any]]) -> dict[Any, float]:
        return table[history[-1][1] if history else pomdp.observations[0]]

    return policy


def experiment(folder: Path) -> Iterator[Row]:
    cases = [(name, "random") for name in PROBLEMS]
    for name, chooser in (*cases, ("tiger.95", "reactive, estimated"), ("tiger.95", "reactive, known")):
        pomdp = read_pomdp(folder / "pomdp" / f"{name}.POMDP")
        truth = SequenceModel.from_system(pomdp.system(), "controlled")
        policy = None if chooser == "random" else reactive_policy(pomdp)
        # The test's actions are random, so a model that learnt the policy's bias is caught.
        training, test = truth.simulate(max(LENGTHS), 0, policy), truth.simulate(10**5, 1)
        least = truth.score(test).bits_per_symbol
        learner = SequenceLearner(kind="controlled", symbols=pomdp.observations, actions=pomdp.actions)
        row: Row = {"problem": name, "policy": chooser, "true bits": least}
        for length in LENGTHS:
            known = policy if chooser.endswith("known") else None
            model, seconds = timed(learner.fit, training[:length], policy=known)
            row[f"excess millibits, {length:,}"] = 1e3 * (model.score(test).bits_per_symbol - least)
        yield {**row, "dimension": model.dimension, "seconds": seconds}


if __name__ == "__main__":
    run("pomdps", experiment)
