"""Kills, closed pipes, full disks and rival commands lose no work."""

import errno
import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ftrnn import SoftSensor, load
from ftrnn.budget import Budget
from ftrnn.cli import main
from tests.fleets import QUICK_FLAGS, heater, heaters

FIT = ["fit", "a.csv", "b.csv", "c.csv", "--inputs", "power,wind", "--outputs", "heat", *QUICK_FLAGS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sensor):
    monkeypatch.chdir(tmp_path)
    for name, log in {**heaters(), "new": heater(1.7, 60, 5)}.items():
        log.to_csv(f"{name}.csv", index=False)
    sensor.save("fleet.ftrnn")
    return tmp_path


def started(*arguments, **environment):
    command = [sys.executable, "-m", "ftrnn", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)


def after_a_checkpoint(process):
    while not list(Path().glob("model.checkpoints/[!.]*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process


def test_after_kill_9_resume_gives_the_same_file(ftrnn):
    fit = [*FIT, "--members", 8]
    after_a_checkpoint(process := started(*fit, "-o", "model")).kill()
    process.communicate()
    assert not Path("model").exists()
    assert ftrnn(*fit, "-o", "model", "--resume").err == ""
    ftrnn(*fit, "-o", "whole")
    assert Path("model").read_bytes() == Path("whole").read_bytes()


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGTERM), (os.kill, signal.SIGTERM)]
)
def test_ctrl_c_and_sigterm_save_the_best_model_and_stop_the_workers(send, number):
    process = after_a_checkpoint(started(*FIT, "--members", 500, "--jobs", 2, "-o", "model"))
    time.sleep(1)
    send(process.pid, number)
    _, err = process.communicate(timeout=120)  # the pipes close only when the workers have gone too
    assert (process.returncode, "Traceback" in err, load("model").cut_short_) == (130, False, True)


def test_workers_need_no_compile_cache_no_home_and_no_compiler(folder):
    (folder / "file").touch()  # nothing can be made under it, whoever runs the tests
    home = {"HOME": str(folder / "file" / "home"), "PATH": "", "XDG_CACHE_HOME": "", "PYTENSOR_FLAGS": ""}
    process = started(*FIT, "--jobs", 2, "-o", "model", **home)
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_a_closed_pipe_and_a_narrow_encoding_stop_no_fit():
    heaters()["a"].rename(columns={"power": "ΔP"}).to_csv("greek.csv")
    fit = ["fit", "greek.csv", "--inputs", "ΔP", "--outputs", "heat", *QUICK_FLAGS, "--updates", 1]
    closed, narrow = started(*fit, "-o", "first"), started(*fit, "-o", "second", PYTHONIOENCODING="cp1252")
    closed.stdout.close()
    assert (closed.stderr.read(), closed.wait(), load("first").systems_) == ("", 0, ["greek"])
    assert ("inputs: \\u0394P" in narrow.communicate()[0], narrow.returncode) == (True, 0)


def test_checkpoints_go_only_after_a_whole_fit(ftrnn):
    SoftSensor(["power"], ["heat"], hidden=2, window=4, l2=0, members=1, updates=1).fit(
        heaters(), checkpoints="model.checkpoints"
    )
    earlier = set(Path("model.checkpoints").iterdir())
    assert ftrnn(*FIT, "--weight", "z=1", "-o", "model").code == 2
    assert "--resume continues" in ftrnn(*FIT, "--max-seconds", 1e-3, "-o", "model").err
    assert set(Path("model.checkpoints").iterdir()) >= earlier != set()
    ftrnn(*FIT, "--updates", 1, "-o", "model")
    assert not Path("model.checkpoints").exists()


def test_an_adapt_that_another_has_overtaken_is_refused(ftrnn, monkeypatch):
    adapt = SoftSensor.adapt

    def overtaken(model, *arguments, **options):
        adapt(load("fleet.ftrnn"), {"rival": heater(1.2, 30, 1)}).save("fleet.ftrnn")
        return adapt(model, *arguments, **options)

    monkeypatch.setattr(SoftSensor, "adapt", overtaken)
    outcome = ftrnn("adapt", "fleet.ftrnn", "new.csv", "-o", "fleet.ftrnn")
    assert (outcome.code, "has changed since" in outcome.err, "saved" in outcome.out) == (2, True, False)
    assert load("fleet.ftrnn").systems_ == [*"abc", "rival"]


def test_two_adapts_at_once_keep_every_system_that_they_say_is_saved():
    running = {name: started("adapt", "fleet.ftrnn", f"{name}=new.csv", "-o", "fleet.ftrnn") for name in "xy"}
    saved = {name for name, process in running.items() if "saved" in process.communicate()[0]}
    assert set(load("fleet.ftrnn").systems_) - {*"abc"} == saved != set()
    assert not list(Path().glob("*.lock"))


def test_a_private_model_stays_private(ftrnn):
    Path("fleet.ftrnn").chmod(0o600)
    ftrnn("adapt", "fleet.ftrnn", "new.csv", "-o", "fleet.ftrnn")
    assert (Path("fleet.ftrnn").stat().st_mode & 0o777, len(load("fleet.ftrnn").systems_)) == (0o600, 4)


@pytest.mark.parametrize(
    "command", [("predict", "a.csv"), ("adapt", "new.csv"), ("export", "--system", "a", "--format", "numpy")]
)
def test_a_failed_write_names_its_file(ftrnn, monkeypatch, command):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    outcome = ftrnn(command[0], "fleet.ftrnn", *command[1:], "-o", "out.csv")
    assert (outcome.code, "No space left on device): 'out.csv'" in outcome.err) == (2, True)
    assert not list(Path().glob("*out.csv*"))


def test_running_out_of_memory_is_one_line(ftrnn, monkeypatch):
    monkeypatch.setattr(SoftSensor, "predict", lambda *_, **__: bytearray(2**62))
    outcome = ftrnn("predict", "fleet.ftrnn", "a.csv", "-o", "out.csv")
    assert (outcome.code, outcome.err.count("\n"), "out of memory" in outcome.err) == (2, 1, True)


@pytest.mark.parametrize(
    "command",
    [
        ("predict", "fleet.ftrnn", "a.csv"),
        ("export", "fleet.ftrnn", "--system", "a"),
        ("adapt", "fleet.ftrnn", "new.csv"),
        (*FIT, "--updates", 1),
    ],
)
def test_a_dash_is_stdout_and_holds_the_file_alone(capfdbinary, folder, command):
    for output in ("out", "-"):
        capfdbinary.readouterr()
        with pytest.raises(SystemExit):
            main([*map(str, command), "-o", output])
    assert capfdbinary.readouterr().out == Path("out").read_bytes()
    assert not list(folder.glob("-*"))


def test_a_network_that_cannot_be_trained_in_the_budget_is_refused(ftrnn):
    outcome = ftrnn(*FIT, "--hidden", 1024, "--max-seconds", 5, "-o", "model")
    assert (outcome.code, "Raise --max-seconds, or lower --hidden" in outcome.err) == (2, True)


def test_logs_that_cannot_be_read_in_the_budget_are_refused(ftrnn):
    os.truncate("c.csv", 7 * 10**7)  # a million rows of ten columns
    assert "takes about 7 s. Raise --max-seconds" in ftrnn(*FIT, "--max-seconds", 5, "-o", "model").err


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/dev/fd/{}", "link"])
def test_a_file_that_the_shell_has_opened_is_appended_to(ftrnn, name):
    ftrnn("predict", "fleet.ftrnn", "a=new.csv", "-o", "one.csv")
    Path("link").symlink_to("/dev/stdout")
    Path("all.csv").write_text("earlier\n")
    with open("all.csv", "a") as file:
        command = ["predict", "fleet.ftrnn", "a=new.csv", "-o", name.format(file.fileno())]
        streams = {"pass_fds": [file.fileno()]} if "{}" in name else {"stdout": file}
        subprocess.run([sys.executable, "-m", "ftrnn", *command], check=True, **streams)
    assert Path("all.csv").read_text() == "earlier\n" + Path("one.csv").read_text()


def test_a_kill_9_while_adapt_saves_does_not_block_the_next(ftrnn):
    script = "import os, ftrnn.cli; os.fsync = lambda _: os.kill(os.getpid(), 9); ftrnn.cli.main()"
    adapt = ["adapt", "fleet.ftrnn", "new.csv", "-o", "fleet.ftrnn"]
    assert subprocess.run([sys.executable, "-c", script, *adapt]).returncode == -9
    assert (load("fleet.ftrnn").systems_, Path("fleet.ftrnn.lock").exists()) == ([*"abc"], True)
    assert ftrnn(*adapt).code == 0
    assert (load("fleet.ftrnn").systems_, Path("fleet.ftrnn.lock").exists()) == ([*"abc", "new"], False)


@pytest.mark.parametrize("flags", [["--update"], []])
def test_sigterm_during_an_adapt_of_many_systems_says_that_nothing_was_saved(ftrnn, monkeypatch, flags):
    before = Path("fleet.ftrnn").read_bytes()
    monkeypatch.setattr(Budget, "report", lambda *_: signal.raise_signal(signal.SIGTERM))
    logs = [f"{name}=new.csv" for name in "abc"]
    outcome = ftrnn("adapt", "fleet.ftrnn", *logs, *flags, "--jobs", 1, "-o", "fleet.ftrnn")
    assert outcome.err.endswith("interrupted: nothing was saved, and fleet.ftrnn is as it was.\n")
    assert (outcome.code, Path("fleet.ftrnn").read_bytes()) == (130, before)


@pytest.mark.parametrize("output", ["closed/fleet.ftrnn", "link"])
def test_a_writable_model_in_a_folder_that_is_not_is_refused_before_the_work(ftrnn, monkeypatch, output):
    Path("closed").mkdir()
    Path("fleet.ftrnn").rename("closed/fleet.ftrnn")
    Path("link").symlink_to("closed/fleet.ftrnn")
    # A mode would not stop root.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "closed")
    monkeypatch.setattr(SoftSensor, "adapt", lambda *_, **__: pytest.fail("the work began"))
    outcome = ftrnn("adapt", output, "new.csv", "-o", output)
    assert (outcome.code, f"denied in the folder {Path('closed').resolve()}" in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["nox.csv.gz", "NOX.CSV.GZ"])
def test_an_archive_names_the_file_that_it_unpacks_to(ftrnn, name):
    for output in (name, "plain.csv"):
        ftrnn("predict", "fleet.ftrnn", "a.csv", "-o", output)
    archive = Path(name).read_bytes()
    assert archive[10:].partition(b"\0")[0].decode() == name[:-3]  # the field FNAME of RFC 1952
    assert gzip.decompress(archive) == Path("plain.csv").read_bytes()
