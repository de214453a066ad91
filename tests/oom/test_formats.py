import gzip
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom import read_fasta, read_pautomac, read_pautomac_model, read_pomdp, read_tokens
from tests.oom.sources import TIGER

FASTA = ">one\nACGT\nac\n>empty\n>two words\nGG\n"
TOKENS = "open read\n\nclose\n"
STRINGS = "3 2\n2 0 1\n0\n1 1\n"
AUTOMATON = """I: (state)
\t(0) 1.0
F: (state)
\t(0) 0.2
\t(1) 0.5
S: (state,symbol)
\t(0,0) 0.25
\t(0,1) 0.75
\t(1,0) 1.0
T: (state,symbol,state)
\t(0,0,0) 1.0
\t(0,1,0) 0.4
\t(0,1,1) 0.6
\t(1,0,0) 1.0
"""
PREAMBLE = """# A tiger waits behind one door.
discount: 0.9
values: reward
states: left right
actions: listen open
observations:
hear-left hear-right
"""
MATRICES = """T:listen
identity
T: open uniform
O: listen
0.85 0.15
0.15 0.85
O: open uniform
R: open : left : * : * -100
"""
ENTRIES = """T: * : * : * 0.5
T: 0 : 0 : 0 1  # later entries override earlier ones
T: 0 : 0 : 1 0
T: listen : right
0 1.0
O: * : * uniform
O: listen : left .85 1.5e-1
O: listen : 1 : hear-left 0.15
O: listen : 1 : hear-right 0.85
"""
SAMPLES = [
    (read_fasta, FASTA),
    (read_tokens, TOKENS),
    (read_pautomac, STRINGS),
    (read_pautomac_model, AUTOMATON),
    (read_pomdp, PREAMBLE + MATRICES),
    (read_pomdp, PREAMBLE + ENTRIES),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def read(reader, content, name="file", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(folder / name, **options)

    return read


def test_symbol_files_are_read(read):
    assert read(read_fasta, FASTA) == ["ACGTAC", "", "GG"]
    assert read(read_tokens, TOKENS) == [["open", "read"], [], ["close"]]
    strings = read(read_pautomac, STRINGS)
    assert (strings.strings, strings.symbols) == ([[0, 1], [], [1]], (0, 1))


def test_a_pautomac_model_gives_the_probabilities_worked_out_by_hand(read):
    system = read(read_pautomac_model, AUTOMATON)
    expected = [0.2, 0.8 * 0.25 * 0.2, 0.8 * 0.75 * (0.4 * 0.2 + 0.6 * 0.5)]
    assert_allclose([system([]), system([0]), system([1])], expected)


@pytest.mark.parametrize("body", [MATRICES, ENTRIES])
def test_matrices_rows_and_entries_give_the_same_pomdp(read, body):
    pomdp = read(read_pomdp, PREAMBLE + body)
    assert pomdp.system().alphabet == TIGER.system().alphabet
    assert_allclose(pomdp.system().tau, TIGER.system().tau)


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [0.5, 0.5]),
        ("start: uniform", [0.5, 0.5]),
        ("start:\n0.2 0.8", [0.2, 0.8]),
        ("start: right", [0, 1]),
        ("start: left right", [0.5, 0.5]),
        ("start: 0 1", [0, 1]),
        ("start: 0", [1, 0]),
        ("start include: 1", [0, 1]),
        ("start exclude: right", [1, 0]),
    ],
)
def test_every_form_of_start(read, line, start):
    assert_allclose(read(read_pomdp, f"{PREAMBLE}{line}\n{MATRICES}").start, start)


@pytest.mark.parametrize("states", ["dry wet", "0 2"])
def test_a_start_may_list_some_states(read, states):
    text = (
        f"states: dry damp wet\nactions: 1\nobservations: 1\nstart: {states}\nT: 0 identity\nO: 0 uniform\n"
    )
    assert_allclose(read(read_pomdp, text).start, [0.5, 0, 0.5])
    with pytest.raises(InputError, match=r"3 probabilities.*start include"):
        read(read_pomdp, text.replace(f"start: {states}", "start: 0 1"))


def test_a_colon_may_stand_before_a_value(read):
    colons = ENTRIES.replace(" 0.5\n", " : 0.5\n").replace(" 0.85\n", ": 0.85\n") + "R: * : * : * : * : 1\n"
    assert_allclose(read(read_pomdp, PREAMBLE + colons).system().tau, TIGER.system().tau)


def test_comment_lines_of_a_fasta_file_are_skipped(read):
    assert read(read_fasta, "# made up\n>a\n; old style\nAC\n# a remark\nGT\n") == ["ACGT"]


def test_a_gap_in_an_assembly_draws_a_warning_and_a_few_unknown_bases_do_not(read):
    with pytest.warns(DataWarning, match=r"record 2 has a run of 50 N at position 11.*50.0%"):
        read(read_fasta, f">a\n{'A' * 40}\n>b\n{'C' * 10}{'n' * 20}\n{'N' * 30}\n")
    with warnings.catch_warnings(action="error"):
        assert read(read_fasta, ">a\nACNNNGT\n") == ["ACNNNGT"]


@pytest.mark.parametrize(("reader", "text"), SAMPLES)
def test_files_as_people_save_them_give_the_clean_result(read, reader, text):
    clean = repr(read(reader, text))
    for saved in (
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\ufeff" + text,
        text.rstrip("\n"),
        text.replace("\n", " \t\n"),
        text.replace(" ", "\t"),
    ):
        assert repr(read(reader, saved)) == clean
    assert repr(read(reader, gzip.compress(text.encode()), "file.GZ")) == clean
    assert repr(read(reader, text.encode("utf-16"), encoding="utf-16")) == clean


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_tokens, "größe".encode("cp1252"), "--encoding"),
        (read_tokens, "a b".encode("utf-16-le"), "--encoding"),
        (read_fasta, "ACGT\n", 'line 1: .*">" line'),
        (read_fasta, ">x\nAC\n12 GT\n", "line 3: '1'"),
        (read_pautomac, "", "line 1: expected the number of strings"),
        (read_pautomac, "2 2\n1 0\n3 0 1\n", "line 3: the length is given as 3"),
        (read_pautomac, "1 2\n1 2\n", "line 2: the symbol 2"),
        (read_pautomac, "1 2\n1 -1\n", "line 2: expected whole numbers"),
        (read_pautomac, "5 2\n1 0\n", "line 1: 5 strings are declared"),
        (read_pautomac_model, "(0) 1.0\n", "line 1"),
        (read_pautomac_model, AUTOMATON.replace("(1,0) 1.0", "(1) 1.0"), "line 9"),
        (read_pautomac_model, AUTOMATON.replace("0.25", "0.5"), "sum to 1"),
        (read_pomdp, PREAMBLE + MATRICES.replace("0.15 0.85", "0.15 0.8"), "line 11: O: listen : right sums"),
        (read_pomdp, PREAMBLE + "T: jump uniform", "line 8: 'jump' is not one of the 2 actions"),
        (read_pomdp, PREAMBLE + "T: open\n1 0 0", "line 9: the file ends"),
        (read_pomdp, PREAMBLE + "T: open : left 1.5 -0.5", "line 8: probabilities lie between"),
        (read_pomdp, "T: 0 uniform", "line 1: actions must be declared"),
    ],
)
def test_a_malformed_file_names_its_line_and_cause(read, reader, content, message):
    with pytest.raises(InputError, match=message):
        read(reader, content)


def test_a_truncated_gzip_file_is_refused(read):
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(read_tokens, gzip.compress(b"a b c" * 50)[:-6], "cut.gz")


@given(st.lists(st.lists(st.integers(0, 11), max_size=5), max_size=6))
def test_any_strings_come_back(read, strings):
    lines = [f"{len(strings)} 12", *(" ".join(map(str, [len(string), *string])) for string in strings)]
    assert read(read_pautomac, "\n".join(lines)).strings == strings
    tokens = [[f"t{symbol}" for symbol in string] for string in strings]
    assert read(read_tokens, "".join(" ".join(line) + "\n" for line in tokens)) == tokens


@settings(max_examples=400)
@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 400),
    st.integers(0, 12),
    st.text("019.-e:*(), \n>#TO²", max_size=4)
    | st.sampled_from([" uniform ", " reset ", "\nstart: ", "1e999"]),
)
def test_a_damaged_file_is_refused_or_still_valid(read, sample, at, removed, inserted):
    reader, text = sample
    at %= len(text)
    try:
        result = read(reader, text[:at] + inserted + text[at + removed :])
    except InputError:
        return
    if reader is read_pomdp:
        assert_allclose(result.system().tau.sum(axis=(0, 1)), len(result.actions))
    elif reader is read_pautomac_model:
        assert_allclose(result.sigma + result.tau.sum(axis=(0, 1)), 1)
    elif reader is read_pautomac:
        assert np.isin([x for string in result.strings for x in string], result.symbols).all()
    else:
        assert all(symbol.strip() for sequence in result for symbol in sequence)
