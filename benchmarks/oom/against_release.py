"""The default fit on the Bible, in processor time, beside that of another copy of ftrnn."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.oom.harness import Bible, tabulate

_FIT = """
import json, sys, time
from ftrnn.oom import SequenceLearner
training, test = json.load(sys.stdin)
SequenceLearner(dimension=150).fit(training[:20_000])  # loads the compiled code
began = time.process_time()
model = SequenceLearner().fit(training)
seconds = time.process_time() - began
print(json.dumps([seconds, model.score(test).bits_per_symbol, model.dimension]))
"""


def experiment(folder: Path, other: Path) -> Iterator[Row]:
    bible, seconds_of_other = Bible.read(folder), None
    for name, source in (("the other", other.resolve()), ("this one", Path(__file__).parents[2])):
        printed = subprocess.check_output(
            [sys.executable, "-c", _FIT],
            input=json.dumps([bible.training, bible.test]),
            text=True,
            cwd=source,
            env=os.environ | {"PYTHONPATH": str(source)},
        )
        seconds, bits, dimension = json.loads(printed)
        seconds_of_other = seconds_of_other or seconds
        figures = {"processor seconds": seconds, "times faster": seconds_of_other / seconds}
        yield {"copy": name, "dimension": dimension, "test bits": bits, **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks oom-versions")
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("other_source", type=Path, help="a folder that holds the other copy's ftrnn/")
    arguments = parser.parse_args()
    tabulate("versions", experiment(arguments.data_folder, arguments.other_source))
