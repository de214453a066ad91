"""What a file's name says of its format."""

from pathlib import Path

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Kind
from ftrnn.storage import StrPath

USUAL_KINDS: dict[str, Kind] = {
    "text": "stationary",
    "fasta": "stationary",
    "tokens": "runs",
    "csv": "runs",
    "pautomac": "language",
}
_READ = {
    "fasta": ".fa .fasta .fas .fna .faa .ffn .frn .fsa .mpfa",
    "csv": ".csv .tsv .tab .xlsx .xlsm .parquet .pq",
    "tokens": ".tokens",
}
# Read as text, these would give a model of their markup.
_NOT_READ = {
    "Export it as CSV, whose XES column names are read as they are.": ".xes .mxml .xmlocel .jsonocel",
    "Save its events as CSV.": ".xml .json .jsonl .ndjson .yaml .yml .xls .xlsb .ods .sqlite .db .evtx",
    "Convert it to FASTA.": ".fastq .fq .gb .gbk .gbff .genbank .embl .sam .bam .vcf .gff3 .aln .phy .sto",
    "It holds a model, which read_pomdp reads in Python.": ".pomdp",
    "Unpack it, or pack it with gzip.": ".zip .bz2 .xz .zst .7z .tar .tgz",
    "Save it as plain text.": ".pdf .doc .docx .odt .rtf .html .htm .npy .npz .mat .pkl .pickle .h5",
}


def format_by_name(path: StrPath) -> str | None:
    """None where the name says nothing. A known format that cannot be read is refused."""
    name = Path(path).name.lower().removesuffix(".gz")
    suffix = Path(name).suffix
    for advice, suffixes in _NOT_READ.items():
        if suffix in suffixes.split():
            raise InputError(
                f"cannot read {path}: {suffix} is not a format of ftrnn oom. {advice} "
                "If the name misleads, give the file's --format."
            )
    if ".pautomac" in name:
        return "pautomac"
    return next((form for form, suffixes in _READ.items() if suffix in suffixes.split()), None)
