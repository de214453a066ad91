"""Two genomes: bits per base on the last tenth, beside the best Markov chain and an HMM."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.oom.harness import run, timed
from ftrnn.oom import SequenceLearner, read_fasta
from ftrnn.oom.stages import Corpus, best_ngram


def genbank_bases(path: Path) -> str:
    origin = gzip.decompress(path.read_bytes()).decode().partition("\nORIGIN")[2]
    return re.sub("[^a-z]", "", origin).upper()


def experiment(folder: Path) -> Iterator[Row]:
    genomes = {
        "phage lambda": read_fasta(folder / "dna/lambda_virus.fa")[0],
        "Arabidopsis chloroplast": genbank_bases(folder / "dna/NC_000932.gb.gz"),
    }
    for name, bases in genomes.items():
        cut = len(bases) * 9 // 10
        training = Corpus.of(bases[:cut])
        test = Corpus.over(training.alphabet, bases[cut:])
        (order, bits), seconds = timed(best_ngram, training, test)
        yield {
            "genome": name,
            "model": "Markov chain",
            "size": order - 1,
            "test bits": bits,
            "seconds": seconds,
        }
        for method in (None, "weighted", "hmm"):
            model, seconds = timed(SequenceLearner(method=method).fit, training)
            bits = model.score(test).bits_per_symbol
            label = method or "default"
            yield {
                "genome": name,
                "model": label,
                "size": model.dimension,
                "test bits": bits,
                "seconds": seconds,
            }


if __name__ == "__main__":
    run("genomes", experiment)
