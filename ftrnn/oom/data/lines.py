"""Files of tokens and FASTA files."""

import re
import warnings

from ftrnn.errors import DataWarning
from ftrnn.oom.data.text import malformed, read_lines
from ftrnn.storage import StrPath

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.\-\s]")
# Assemblies mark unknown stretches so, and alignments their gaps.
_GAP = re.compile("N{20,}|X{20,}|-{20,}")


def read_tokens(path: StrPath, encoding: str = "utf-8") -> list[list[str]]:
    """One sequence a line, split at blanks. An empty line is an empty sequence.

    Parameters
    ----------
    path : path
        The file, gzipped or not.
    encoding : str
        Its text encoding.
    """
    return [line.split() for line in read_lines(path, encoding)]


def read_fasta(path: StrPath, encoding: str = "utf-8") -> list[str]:
    """One sequence a record, in capitals: lower case only marks repeats.

    Lines that start with ; or # are comments. A long run of N, X or - draws a warning.

    Parameters
    ----------
    path : path
        The file, gzipped or not.
    encoding : str
        Its text encoding.
    """
    records: list[list[str]] = []
    for number, line in enumerate(map(str.strip, read_lines(path, encoding)), 1):
        if line.startswith(">"):
            records.append([])
        elif line and not line.startswith((";", "#")):
            if not records:
                problem = 'a FASTA record begins with a ">" line. For bare letters, use --format text.'
                raise malformed(path, number, problem)
            if wrong := _NOT_A_RESIDUE.search(line):
                raise malformed(path, number, f"{wrong[0]!r} is not a letter of a FASTA sequence.")
            records[-1] += line.split()
    sequences = ["".join(lines).upper() for lines in records]
    _warn_of_gaps(sequences, path)
    return sequences


def _warn_of_gaps(sequences: list[str], path: StrPath) -> None:
    gaps = [(len(gap[0]), number, gap) for number, x in enumerate(sequences, 1) for gap in _GAP.finditer(x)]
    if gaps:
        length, number, gap = max(gaps, key=lambda found: found[0])
        share = sum(found[0] for found in gaps) / sum(map(len, sequences))
        warnings.warn(
            f"{path}: record {number:,} has a run of {length:,} {gap[0][0]} at position {gap.start() + 1:,}. "
            f"Such gaps are {share:.1%} of the file. They count as symbols that are easy to predict, which "
            "lowers the loss. To leave them out, split the records there.",
            DataWarning,
            stacklevel=3,
        )
