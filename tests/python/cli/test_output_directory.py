import signal
import subprocess
import sys

import pytest

import stbridge
from stbridge import InputError
from stbridge.cli.output_directory import OutputDirectory

NAMES = ("table.csv", "report.html")


def write_outputs(path, text):
    with OutputDirectory(path, NAMES).write_files() as temporary_paths:
        for temporary_path in temporary_paths.values():
            temporary_path.write_text(text)


def read_outputs(path):
    return {file.name: file.read_text() for file in path.glob("[!.]*")}


def test_a_rerun_replaces_only_generated_files(tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    write_outputs(tmp_path, "first")
    write_outputs(tmp_path, "second")
    assert read_outputs(tmp_path) == {"notes.txt": "user data", **dict.fromkeys(NAMES, "second")}


@pytest.mark.parametrize("has_previous_run", [False, True])
def test_a_file_the_user_wrote_or_edited_is_kept(tmp_path, has_previous_run):
    if has_previous_run:
        write_outputs(tmp_path, "generated")
    (tmp_path / "table.csv").write_text("user data")
    with pytest.raises(InputError, match=r"table\.csv"):
        write_outputs(tmp_path, "new")
    assert (tmp_path / "table.csv").read_text() == "user data"


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    with (
        pytest.raises(InputError),
        OutputDirectory(tmp_path, NAMES).write_files() as temporary_paths,
    ):
        for temporary_path in temporary_paths.values():
            temporary_path.write_text("generated")
        (tmp_path / "report.html").write_text("user data")
    assert read_outputs(tmp_path) == {"report.html": "user data"}


def test_an_interrupted_write_keeps_the_previous_output(tmp_path):
    write_outputs(tmp_path, "first")
    for path in (tmp_path, tmp_path / "new" / "deeper"):
        with (
            pytest.raises(KeyboardInterrupt),
            OutputDirectory(path, NAMES).write_files() as temporary_paths,
        ):
            temporary_paths["table.csv"].write_text("partial")
            raise KeyboardInterrupt
    assert read_outputs(tmp_path) == dict.fromkeys(NAMES, "first")


@pytest.mark.slow
def test_a_killed_write_leaves_only_temporary_files(tmp_path):
    script = (
        "import os, pathlib, sys\n"
        "from stbridge.cli.output_directory import OutputDirectory\n"
        "directory = OutputDirectory(pathlib.Path(sys.argv[1]), ['report.html'])\n"
        "with directory.write_files() as paths:\n"
        "    paths['report.html'].write_text('partial'); os.kill(os.getpid(), 9)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=stbridge.__path__[0] + "/.."
    )
    assert process.returncode == -signal.SIGKILL
    assert {path.name[:10] for path in tmp_path.rglob("*")} == {"unfinished"}
    write_outputs(tmp_path, "complete")
    assert (tmp_path / "report.html").read_text() == "complete"


def test_an_unwritten_file_keeps_the_previous_output_and_no_temporary_file(tmp_path):
    write_outputs(tmp_path, "first")
    with pytest.raises(FileNotFoundError), OutputDirectory(tmp_path, NAMES).write_files() as paths:
        paths["table.csv"].write_text("second")
    assert read_outputs(tmp_path) == dict.fromkeys(NAMES, "first")


@pytest.mark.slow
def test_files_are_synced_before_deletion_and_the_last_is_renamed_last(tmp_path):
    write_outputs(tmp_path, "first")
    script = f"""
import pathlib, sys
from stbridge.cli.output_directory import OutputDirectory

def print_event(event, arguments):
    if event in ("os.remove", "os.rename"):
        print(event, pathlib.Path(arguments[event == "os.rename"]).name)

with OutputDirectory(pathlib.Path(sys.argv[1]), {NAMES}).write_files() as paths:
    for path in paths.values():
        path.write_text("second")
    sys.addaudithook(print_event)
"""
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", script, tmp_path], cwd=stbridge.__path__[0] + "/..", text=True
    )
    events = [line.partition("unfinished-")[0] for line in output.splitlines()]
    assert [event for event in events if event != "os.remove "] == [
        *["os.rename "] * 3,  # from one temporary path to another, after fsync
        "os.remove report.html",
        "os.remove table.csv",
        "os.rename .stbridge-checksums",
        "os.rename table.csv",
        "os.rename report.html",
    ]
