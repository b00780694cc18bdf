"""Whole runs. Those about ranks and kills use real processes."""

import copy
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from helpers import LITE, ROOT, real_pair, refusal, save, shared, twinsr, write_video
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils._python_dispatch import TorchDispatchMode

from twinsr.description import Size
from twinsr.metrics import psnr
from twinsr.models.lens import LensConfig
from twinsr.models.weights import load_weights
from twinsr.runtime.catalogue import weights_path
from twinsr.runtime.rigs.options import RigOptions
from twinsr.runtime.rigs.stereo_rig import StereoRig
from twinsr.train import loop, objective, presets, shipping
from twinsr.train.data.batches import batches
from twinsr.train.data.crops import Cropper
from twinsr.train.data.sources import Sources
from twinsr.train.data.store import Store
from twinsr.train.learner import Learner
from twinsr.train.ranks import Ranks
from twinsr.train.recipe import Data
from twinsr.train.run_folder import RunFolder

SCRIPT = str(ROOT / "train/run.py")
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1"}


@pytest.fixture
def plain(pairs_folder, tiny_weights):
    """The paper's recipe, with stochastic depth and clipping, on a tiny network."""
    common = ["--init", tiny_weights, "--data", pairs_folder, "--patch", "16x8", "--device", "cpu"]
    return ["track1-mse", *common, "--batch", 3, "--learning-rate", 1e-3, "--block-drop", 0.3, "--ema", 0.9]


@pytest.fixture
def gan(plain, vgg_file):
    return ["track2", *plain[1:], "--patch", "8x8", "--vgg", vgg_file]


def launch(*arguments, before=()):
    command = [sys.executable, *before, SCRIPT, *arguments]
    return subprocess.Popen(list(map(str, command)), env=ONE_THREAD, stderr=subprocess.PIPE, text=True)


def torchrun(*options):
    return ("-m", "torch.distributed.run", *options)


def finish(*processes):
    for process in processes:
        errors = process.communicate(timeout=300)[1]
        assert process.returncode == 0, errors[-3000:]


def learned(folder):
    state = RunFolder(folder).load()["learner"]
    parts = [part for part in ("network", "average", "discriminator") if part in state]
    return {f"{part}.{key}": value for part in parts for key, value in state[part].items()}


def assert_same_update(first, second, start):
    """The difference between two runs is rounding, beside how far either moved."""
    first, second = learned(first), learned(second)
    origin = {f"network.{key}": value for key, value in load_weights(start)[0].state_dict().items()}
    moved = torch.cat([(first[key] - value).flatten() for key, value in origin.items()]).norm()
    assert torch.cat([(first[key] - second[key]).flatten() for key in origin]).norm() < 0.01 * moved
    apart = torch.cat([(first[key] - second[key]).flatten() for key in first])
    assert apart.abs().mean() < 1e-5


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.mark.parametrize("recipe", ["plain", "gan"])
def test_two_ranks_equal_one_at_the_same_batch(recipe, request, tiny_weights, tmp_path):
    arguments = [*request.getfixturevalue(recipe), "--steps", 4]
    two = launch(
        *arguments, "--out", tmp_path / "two", "--micro-batch", 1, before=torchrun("--standalone", "--nproc-per-node=2")
    )
    twinsr("train", *arguments, "--out", tmp_path / "one")
    finish(two)
    assert_same_update(tmp_path / "one", tmp_path / "two", tiny_weights)
    scores = [RunFolder(tmp_path / run).load()["progress"]["psnr"] for run in ("one", "two")]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_two_nodes_with_no_shared_disk_resume_and_finish(plain, tiny_weights, tmp_path):
    arguments = [*plain, "--steps", 4]
    twinsr("train", *arguments, "--out", tmp_path / "one")
    twinsr("train", *arguments, "--out", tmp_path / "node0", "--minutes", 1e-9)
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = [
            "--nnodes=2",
            "--nproc-per-node=1",
            "--master-addr=127.0.0.1",
            f"--master-port={free.getsockname()[1]}",
        ]
    finish(
        *[
            launch(*arguments, "--out", tmp_path / f"node{n}", before=torchrun(*place, f"--node-rank={n}"))
            for n in (0, 1)
        ]
    )
    assert_same_update(tmp_path / "one", tmp_path / "node0", tiny_weights)


@pytest.mark.parametrize(("recipe", "steps"), [("plain", 30), ("gan", 6)])
def test_killed_and_resumed_equals_unbroken(recipe, steps, request, tmp_path):
    arguments = [*request.getfixturevalue(recipe), "--steps", steps, "--save-every", 2]
    unbroken, victim = (launch(*arguments, "--out", tmp_path / name) for name in ("whole", "cut"))
    wait_for(tmp_path / "cut/checkpoint.pt", victim)
    victim.kill()
    victim.communicate()
    assert RunFolder(tmp_path / "cut").load()["learner"]["step"] < steps
    finish(launch(*arguments, "--out", tmp_path / "cut"), unbroken)
    torch.testing.assert_close(learned(tmp_path / "cut"), learned(tmp_path / "whole"), rtol=0, atol=0)


def test_a_memory_resumes_within_a_chunk_as_if_unbroken(pairs_folder, tmp_path):
    arguments = ["video-x2", "--data", pairs_folder, "--generated", 0, "--patch", "16x8", "--frames", 2, "--batch", 1]
    for name, stop in (("whole", []), ("cut", ["--minutes", 1e-9]), ("cut", [])):
        twinsr("train", *arguments, "--steps", 4, "--warm-up", 0, "--out", tmp_path / name, *stop)
    torch.testing.assert_close(learned(tmp_path / "cut"), learned(tmp_path / "whole"), rtol=0, atol=0)


def test_sigterm_saves_first_and_a_live_folder_is_locked(plain, tmp_path, capsys):
    arguments = [*plain, "--steps", 100_000, "--validate-every", 2, "--workers", 1, "--out", tmp_path]
    process = launch(*arguments)
    try:
        for line in process.stderr:  # until the first validation
            if line.startswith("step 2,"):
                break
        assert "another run is writing" in refusal(capsys, "train", *arguments)
        assert not (tmp_path / "checkpoint.pt").exists()
    finally:
        process.send_signal(signal.SIGTERM)
    finish(process)
    assert RunFolder(tmp_path).load()["learner"]["step"] >= 2


@pytest.mark.parametrize("option", [["--micro-batch", 2], ["--recompute"], ["--workers", 1], ["--compile"]], ids=str)
def test_how_a_run_is_carried_out_does_not_change_it(option, plain, tiny_weights, tmp_path):
    twinsr("train", *plain, "--steps", 3, "--out", tmp_path / "a")
    twinsr("train", *plain, "--steps", 3, "--out", tmp_path / "b", *option)
    assert_same_update(tmp_path / "a", tmp_path / "b", tiny_weights)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_moves_the_weights_and_keeps_them_finite(precision, plain, tiny_weights, tmp_path):
    twinsr("train", *plain, "--steps", 6, "--out", tmp_path, "--precision", precision)
    trained, start = (load_weights(path)[0] for path in (tmp_path / "model.safetensors", tiny_weights))
    assert 0 < (trained.up.weight - start.up.weight).abs().max() < 0.01


def test_a_loss_that_is_not_finite_never_replaces_a_good_checkpoint(plain, tmp_path, monkeypatch, capsys):
    arguments = ["train", *plain, "--steps", 10, "--save-every", 1, "--out", tmp_path]
    twinsr(*arguments, "--minutes", 1e-9)
    good = (tmp_path / "checkpoint.pt").read_bytes()
    monkeypatch.setattr(objective.F, "mse_loss", lambda output, truth: output.mean() * torch.nan)
    monkeypatch.setattr(loop, "MOST_SKIPPED_STEPS", 3)
    assert "not been finite since step 2" in refusal(capsys, *arguments)
    assert (tmp_path / "checkpoint.pt").read_bytes() == good


def test_a_folder_is_never_overwritten_by_accident(plain, tmp_path, capsys):
    arguments = ["train", *plain, "--steps", 2, "--out", tmp_path / "run"]
    twinsr(*arguments)
    weights = (tmp_path / "run/model.safetensors").read_bytes()
    assert "learning_rate was 0.001, now 0.5" in refusal(capsys, *arguments, "--learning-rate", 0.5)
    assert "not a run's folder" in refusal(capsys, *arguments, "--out", tmp_path)
    twinsr(*arguments)
    assert (tmp_path / "run/model.safetensors").read_bytes() == weights
    assert not list((tmp_path / "run/cache").iterdir())


def test_a_released_run_resumes_with_its_weights_optimiser_and_step(tmp_path):
    run = shutil.copytree(shared("released/d3e0d70/run"), tmp_path / "run", copy_function=shutil.copyfile)
    before, weights = RunFolder(run).load()["learner"], learned(run)
    twinsr("train", "--steps", 40, "--save-every", 10, "--generated-scenes", 2, "--out", run, "--minutes", 1e-9)
    after = RunFolder(run).load()["learner"]
    assert (before["step"], after["step"], after["optimiser0"]["state"][0]["step"]) == (19, 20, 20)
    assert 0 < max((value - weights[key]).abs().max() for key, value in learned(run).items()) < 0.005
    momenta = [torch.cat([s["momentum"].flatten() for s in x["optimiser1"]["state"].values()]) for x in (before, after)]
    assert torch.cosine_similarity(*momenta, 0) > 0.9


class HostWaits(TorchDispatchMode):
    """Notes the operators that, on a GPU, would make the host wait for it."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operator, _, arguments=(), options=None):
        name = operator.overloadpacket.__name__
        by_mask = name.startswith("index") and any(
            getattr(index, "dtype", None) == torch.bool
            for part in arguments
            if isinstance(part, list)
            for index in part
        )
        if by_mask or name in ("_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero", "_unique2"):
            self.found.add(name)
        return operator(*arguments, **options or {})


@pytest.mark.parametrize("preset", ["quick", "camera-x2", "video-x2", "lens-x2"])
def test_neither_samples_nor_steps_read_from_the_device(preset, pairs_folder, tmp_path):
    recipe = presets.PRESETS[preset]()
    data = replace(recipe.data, data=pairs_folder, photos=pairs_folder, patch="16x8", generated=0)
    recipe = replace(recipe, data=data, optimisation=replace(recipe.optimisation, ema=0.9, batch=1))
    learner = Learner(recipe, ranks := Ranks(torch.device("cpu")))
    sources = Sources(data, learner.network.config.scale, 0)
    cropper = Cropper(sources, Store(sources, tmp_path), learner.network.views)
    with HostWaits() as waits:
        learner.update(next(batches(cropper, recipe, ranks, 0, learner.measure)))
        assert not waits.found
        learner.skipped.item()
    assert waits.found


@pytest.mark.parametrize("optimiser", ["muon", "adamw"])
def test_a_step_that_is_not_finite_changes_nothing(optimiser, monkeypatch):
    recipe = presets.quick()
    settings = replace(recipe.optimisation, optimiser=optimiser, ema=0.9)
    learner = Learner(replace(recipe, optimisation=settings), Ranks(torch.device("cpu")))
    batch = [torch.randint(256, (4, 1, 2, side, side, 3), dtype=torch.uint8) for side in (8, 32)]

    def state():
        saved = copy.deepcopy(learner.state_dict())
        return [saved["network"], saved["average"], *(saved[key]["state"] for key in saved if "optimiser" in key)]

    learner.update(batch)
    before = state()
    monkeypatch.setattr(objective.F, "l1_loss", lambda output, truth: output.mean() * torch.inf)
    learner.update(batch)
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert learner.skipped == 1


def test_fine_tuning_that_does_harm_leaves_the_starting_weights_as_best(pairs_folder, tmp_path, capsys):
    twinsr(
        "train",
        "finetune",
        "--data",
        pairs_folder,
        "--patch",
        "16x8",
        "--steps",
        2,
        "--warm-up",
        0,
        "--learning-rate",
        0.3,
        "--out",
        tmp_path,
    )
    progress = RunFolder(tmp_path).load()["progress"]
    assert progress["psnr"] < progress["start_psnr"] == progress["best_psnr"]
    assert f"the starting model {progress['start_psnr']:.3f} dB" in capsys.readouterr().err
    best, start = (load_weights(path)[0] for path in (tmp_path / "best.safetensors", weights_path("edge-x4")))
    torch.testing.assert_close(best.state_dict(), start.state_dict(), rtol=0, atol=0)


def test_the_default_run_beats_bicubic_and_leaves_curves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    twinsr("train", "--steps", 150, "--generated-scenes", 6)
    progress = RunFolder(tmp_path / "runs/quick").load()["progress"]
    assert progress["psnr"] > progress["bicubic_psnr"] + 0.1
    tags = EventAccumulator(str(tmp_path / "runs/quick/curves")).Reload().Tags()
    assert {"train/loss", "validation/psnr"} <= set(tags["scalars"]) and tags["images"]


@pytest.mark.parametrize("options", [["--patch", "24x12"], ["--init", "camera-x2", "--degradation", "camera"]], ids=str)
def test_fine_tuning_a_shipped_model_is_one_command(options, pairs_folder, tmp_path):
    twinsr("train", "finetune", "--data", pairs_folder, *options, "--steps", 2, "--out", tmp_path)
    progress = RunFolder(tmp_path).load()["progress"]
    assert progress["psnr"] > progress["bicubic_psnr"] + 1


@pytest.mark.parametrize("preset", ["edge-x4", "camera-x2", "lens-x4", "rcan", "distil", "track3"])
def test_presets_run_on_pictures_of_odd_sizes(preset, tmp_path):
    for name in "ab":
        for side, view in zip("LR", real_pair(150, 102), strict=True):
            save(tmp_path / f"data/{name}_{side}.png", view)
    needs = {"distil": ["--teacher", LITE], "track3": ["--init", LITE]}.get(preset, [])
    small = ["--generated", 0, "--patch", "16x16", "--steps", 2, "--batch", 2]
    twinsr("train", preset, "--data", tmp_path / "data", *small, *needs, "--out", tmp_path / "run")
    assert load_weights(tmp_path / "run/model.safetensors")[1].provenance["step"] == 2


def test_one_command_retrains_and_packages_in_pieces(pairs_folder, tmp_path, monkeypatch):
    small = replace(presets.lens_x2(), data=Data(patch="16x16", degradation="lens"))
    monkeypatch.setitem(presets.PRESETS, "lens-x2", lambda: small)
    command = ("train", "shipped", "--data", pairs_folder, "--models", "lens-x2", "--steps", 3, "--out", tmp_path)
    twinsr(*command, "--minutes", 1e-9)
    assert not (tmp_path / "shipped").exists()
    twinsr(*command)
    assert sorted(path.name for path in (tmp_path / "shipped").iterdir()) == ["lens-x2.onnx", "lens-x2.safetensors"]


def test_a_time_budget_is_shared_and_each_schedule_ends_within_its_share(pairs_folder, tmp_path, monkeypatch):
    clock, rates, update = [0.0], [], Learner.update

    def update_in_a_second(learner, batch):
        clock[0] += 1
        losses = update(learner, batch)
        rates.append(float(learner.optimisers[0].param_groups[0]["lr"]))
        return losses

    monkeypatch.setattr(Learner, "update", update_in_a_second)
    for module in (loop, shipping):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(shipping, "package", lambda *_: None)
    settings = replace(presets.lens_x2().optimisation, warm_up=0, batch=1)
    small = replace(
        presets.lens_x2(), network=LensConfig(width=4, blocks=1), data=Data(patch="8x8"), optimisation=settings
    )
    for name in ("lens-x2", "edge-x4"):
        monkeypatch.setitem(presets.PRESETS, name, lambda: small)
    command = ("train", "shipped", "--data", pairs_folder, "--models", "lens-x2", "edge-x4", "--out", tmp_path)
    twinsr(*command, "--budget-minutes", 2.5, "--minutes", 1.5)
    twinsr(*command, "--budget-minutes", 2.5)
    assert [RunFolder(tmp_path / name).load()["learner"]["step"] for name in ("lens-x2", "edge-x4")] == [30, 120]
    assert max(rates[29], rates[-1]) < 0.05 * rates[0] == pytest.approx(0.05 * rates[40])


def test_fine_tuning_takes_a_stereo_video_and_a_calibration(tmp_path):
    left, right = real_pair(200, 120)
    frames = [np.hstack([np.roll(view, 3 * time, 0) for view in (left, right)]) for time in range(12)]
    video = write_video(tmp_path / "stereo.mp4", frames)
    lens = np.array([[200.0, 0, 99.5], [0, 200, 59.5], [0, 0, 1]]), np.zeros(5)
    roll = cv2.Rodrigues(np.radians([0, 0, 4.0]))[0]
    rig = StereoRig.from_pose([lens, lens], roll, np.array([-0.1, 0, 0]), Size(200, 120))
    rig.save(tmp_path / "rig.json")
    sources = Sources(Data(video, camera=RigOptions((tmp_path / "rig.json",)), patch="16x8"), 4, 0)
    assert (len(sources.scenes), [scene.name for scene in sources.held_out]) == (11, ["frame0000011"])
    trained, expected = sources.for_training()[0].read()[1], rig.rectify([left, right])[1]
    assert psnr(trained, expected) > psnr(trained, right) + 8
    options = ("--rig", tmp_path / "rig.json", "--patch", "16x8", "--steps", 1, "--out", tmp_path / "run")
    twinsr("train", "finetune", "--data", video, *options)
    assert "11 scenes" in load_weights(tmp_path / "run/model.safetensors")[1].provenance["data"]


def test_the_papers_ablations_are_one_flag_each(pairs_folder, tmp_path):
    small = ["--data", pairs_folder, "--patch", "8x8", "--steps", 1, "--batch", 1, "--width", 8, "--out", tmp_path]
    twinsr("train", "track1", *small, "--temperature", 10, "--stages", 1, 1, 1)
    network = load_weights(tmp_path / "model.safetensors")[0]
    assert (network.config.temperature, len(network.global_attention)) == (10, 2)
    assert json.loads((tmp_path / "settings.json").read_text())["clip"] == 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["track1"], "give --data"),
        (["track2", "--data", "."], "give --init"),
        (["nothing"], "no preset"),
        (["--steps", 0], "at least 1"),
        (["--data", "."], "expected left/NAME.png"),
        (["distil", "--data", ".", "--teacher", LITE, "--scale", 2], "unlike the student"),
    ],
)
def test_mistakes_are_refused_at_once(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert message in refusal(capsys, "train", *arguments)
    assert not list(tmp_path.iterdir())
