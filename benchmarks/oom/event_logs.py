"""Event logs: every method on the receipt log, and the default on simulated logs, beside Kneser-Ney."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.oom.harness import run
from benchmarks.oom.processes import simulated_log
from ftrnn.oom import SequenceLearner, compare, read_events

SEEDS = range(5)
SIMULATED = ((10, 300), (20, 1000), (30, 2000), (40, 5000), (80, 1000), (160, 1000))  # activities and cases
PEER = "Kneser-Ney n-gram"


def experiment(folder: Path) -> Iterator[Row]:
    receipt = read_events(folder / "event_logs/receipt.csv.gz")
    for seed in SEEDS:
        yield from _rows("receipt", receipt, seed, methods=None)
    for activities, cases in SIMULATED:
        log = simulated_log(activities, cases, seed=1000 + activities)
        yield from _rows(f"{activities} activities, {sum(map(len, log)):,} events", log, 0, methods=[None])


def _rows(name: str, log: object, seed: int, methods: list[None] | None) -> Iterator[Row]:
    ranking = compare(log, SequenceLearner(kind="runs", seed=seed), methods)
    peer = next(row.test_bits for row in ranking if row.name == PEER)
    for row in ranking:
        figures = {
            "test bits": row.test_bits,
            "over Kneser-Ney": row.test_bits / peer,
            "seconds": row.seconds,
        }
        yield {"log": name, "seed": seed, "model": row.name, "size": row.size, **figures}


if __name__ == "__main__":
    table = run("event-logs", experiment)
    print(table[table.log == "receipt"].pivot_table("test bits", "model", "seed", margins=True).round(3))
