"""What can go wrong around a run, none of which may lose its work or end in a traceback."""

import errno
import resource
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import refusal, twinsr
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from twinsr.errors import TwinsrError
from twinsr.train import loop
from twinsr.train.curves import Curves
from twinsr.train.run_folder import RunFolder

ONE_STEP = ("--minutes", 1e-9)


def command(data, run):
    small = ("--generated", 0, "--patch", "16x8", "--batch", 1, "--steps", 4, "--stages", 1)
    return ("train", "--data", data, *small, "--out", run)


def step_and_weights(run):
    state = RunFolder(run).load()["learner"]
    return state["step"], state["network"]


@pytest.fixture(scope="module")
def runs(pairs_folder, tmp_path_factory):
    """One stopped at step 2, with a checkpoint of each step; and the same run finished."""
    folder = tmp_path_factory.mktemp("runs")
    for _ in range(2):
        twinsr(*command(pairs_folder, folder / "stopped"), *ONE_STEP)
    twinsr(*command(pairs_folder, folder / "whole"))
    return folder


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs / "stopped", tmp_path / "run")


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero_a_block(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2 : len(contents) // 2 + 512] = bytes(512)
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("name", "harm", "warning"),
    [
        ("checkpoint.pt", zero_a_block, "is damaged"),
        ("checkpoint.pt", cut, "the one before, of step 1"),
        ("checkpoint.pt", Path.unlink, "is missing"),
        ("cache/pictures.bin", cut, "decoding the pictures again"),
        ("cache/pictures.npz", cut, "decoding the pictures again"),
    ],
)
def test_a_damaged_run_ends_as_an_unbroken_one(name, harm, warning, run, runs, pairs_folder, capsys):
    harm(run / name)
    twinsr(*command(pairs_folder, run))
    assert warning in capsys.readouterr().err
    torch.testing.assert_close(step_and_weights(run), step_and_weights(runs / "whole"), rtol=0, atol=0)


def test_with_no_whole_checkpoint_nothing_is_touched(run, pairs_folder, capsys):
    for path in run.glob("checkpoint*"):
        zero_a_block(path)
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    assert "is damaged" in refusal(capsys, *command(pairs_folder, run))
    assert {path: path.read_bytes() for path in run.glob("*.*")} == before


@given(st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(1, 255)), min_size=1, max_size=3))
def test_a_checkpoint_with_changed_bytes_loads_unchanged_or_not_at_all(changes):
    with tempfile.TemporaryDirectory() as scratch:
        folder, state = RunFolder(Path(scratch)), {"format_version": 1, "weights": torch.arange(200.0)}
        folder.save(state)
        contents = bytearray(folder.checkpoint.read_bytes())
        for place, bits in changes:
            contents[int(place * len(contents))] ^= bits
        folder.checkpoint.write_bytes(contents)
        try:
            torch.testing.assert_close(folder.load(), state, rtol=0, atol=0)
        except TwinsrError as error:
            assert "is damaged" in str(error)


def test_a_full_disk_gets_one_line_and_the_run_resumes(run, runs, pairs_folder, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((run / "checkpoint.pt").stat().st_size // 2, limits[1]))
    try:
        line = refusal(capsys, *command(pairs_folder, run), *ONE_STEP)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "checkpoint.pt (File too large): make room" in line
    assert step_and_weights(run)[0] == 2
    twinsr(*command(pairs_folder, run))
    torch.testing.assert_close(step_and_weights(run), step_and_weights(runs / "whole"), rtol=0, atol=0)


def test_weights_that_the_last_save_did_not_reach_are_written_from_the_checkpoint(runs, pairs_folder, tmp_path):
    run = shutil.copytree(runs / "whole", tmp_path / "run")
    shutil.copyfile(runs / "stopped/model.safetensors", run / "model.safetensors")
    twinsr(*command(pairs_folder, run))
    assert (run / "model.safetensors").read_bytes() == (runs / "whole/model.safetensors").read_bytes()


def test_tensorboard_shows_only_the_resumed_part_of_steps_taken_twice(tmp_path):
    for first, value in ((1, 1.0), (3, 2.0)):
        curves = Curves(tmp_path, first)
        for step in range(first, 5):
            curves.add_scalar("loss", value, step)
    curves.add_picture("sample", np.zeros((4, 6, 3), np.uint8), 4)
    shown = EventAccumulator(str(tmp_path)).Reload()
    assert [(point.step, point.value) for point in shown.Scalars("loss")] == [(1, 1), (2, 1), (3, 2), (4, 2)]
    assert shown.Images("sample")[0].width == 6


def test_curves_that_cannot_be_written_do_not_end_the_run(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    curves = Curves(tmp_path, 1)
    monkeypatch.setattr("twinsr.train.curves.RecordWriter.write", full)
    for step in (1, 2):
        curves.add_scalar("loss", 1.0, step)
    assert ["without curves" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("scene", ["scene0", "scene1"], ids=["trained on", "held out"])
def test_a_cut_picture_is_found_before_the_first_step(scene, pairs_folder, tmp_path, monkeypatch, capsys):
    data = shutil.copytree(pairs_folder, tmp_path / "data")
    cut(data / f"right/{scene}.png")
    monkeypatch.setattr(loop.Learner, "update", lambda *_: pytest.fail("a step was taken"))
    assert f"{scene}.png is damaged" in refusal(capsys, *command(data, tmp_path / "run"))


def test_a_validation_that_fails_saves_first(pairs_folder, tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise TwinsrError("a picture is gone")

    monkeypatch.setattr(loop, "validate", fail)
    assert "is gone" in refusal(capsys, *command(pairs_folder, tmp_path), "--validate-every", 3)
    assert step_and_weights(tmp_path)[0] == 3


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("checkpoint.pt", {"state_dict": torch.zeros(2)}, "not a checkpoint that twinsr wrote"),
        ("checkpoint.pt", {"format_version": 1, "learner": {"step": 1}}, "does not fit this run"),
        ("settings.json", "[1, 2]", "not a run's settings"),
        ("curves", "notes", "is not a folder"),
        ("cache", "notes", "is not a folder"),
    ],
)
def test_a_foreign_file_gets_one_line_and_is_kept(name, contents, message, run, pairs_folder, capsys):
    path = run / name
    shutil.rmtree(path, ignore_errors=True)
    if isinstance(contents, str):
        path.write_text(contents)
    else:
        torch.save(contents, path)
    before = path.read_bytes()
    assert message in refusal(capsys, *command(pairs_folder, run))
    assert path.read_bytes() == before


def test_only_the_runs_own_files_are_removed(run, pairs_folder, tmp_path, capsys):
    editor = tmp_path / "editor/settings.json"
    editor.parent.mkdir()
    editor.write_text('{"theme": "dark"}')
    assert "not a run's settings" in refusal(capsys, *command(pairs_folder, editor.parent))
    assert editor.read_text() == '{"theme": "dark"}'
    for name in ("features.npy", "pictures.txt", ".0123456789ab.bin"):
        (run / "cache" / name).touch()
    twinsr(*command(pairs_folder, run))
    assert sorted(path.name for path in (run / "cache").iterdir()) == ["features.npy", "pictures.txt"]
