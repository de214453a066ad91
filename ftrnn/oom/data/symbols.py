"""Files of tokens and FASTA files."""

import re

from ftrnn.oom.data.text import malformed, read_lines
from ftrnn.storage import StrPath

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.\-\s]")


def read_tokens(path: StrPath, encoding: str = "utf-8") -> list[list[str]]:
    """One sequence a line, split at blanks. An empty line is an empty sequence."""
    return [line.split() for line in read_lines(path, encoding)]


def read_fasta(path: StrPath, encoding: str = "utf-8") -> list[str]:
    """One sequence a record, in capitals: lower case only marks repeats."""
    records: list[list[str]] = []
    for number, line in enumerate(map(str.strip, read_lines(path, encoding)), 1):
        if line.startswith(">"):
            records.append([])
        elif line and not line.startswith(";"):
            if not records:
                raise malformed(
                    path,
                    number,
                    'a FASTA record begins with a ">" line. For bare letters, use --format text.',
                )
            if wrong := _NOT_A_RESIDUE.search(line):
                raise malformed(path, number, f"{wrong[0]!r} is not a letter of a FASTA sequence.")
            records[-1] += line.split()
    return ["".join(lines).upper() for lines in records]
