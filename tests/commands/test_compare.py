"""`twinsr eval` with several methods, ours and others'."""

import csv
import json
import shutil

import cv2
import numpy as np
import onnx
import onnx.parser
import pytest
from helpers import real_pair, refusal, save, twinsr
from hypothesis import given
from hypothesis import strategies as st

from twinsr.images import read_rgb
from twinsr.metrics import psnr
from twinsr.resize import enlarge_bicubic
from twinsr.train.evaluation.foreign_graph import ForeignGraph
from twinsr.train.evaluation.given_outputs import _by_scene

PICTURE = real_pair(75, 53)[0]
CUBIC = 'Resize<mode="cubic", cubic_coeff_a=-0.5>'


def graph(path, tensor="float[1,3,h,w]", body=f"y = {CUBIC}(x, , twice)", **saving):
    """Upscalers as other projects export them. All are bicubic at heart, so the right result is known."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 19]>
        upscaler ({tensor} x) => ({tensor.partition("[")[0]} y)
        <float[4] twice = {{1, 1, 2, 2}}, float zero = {{0}}, float one = {{1}}, float white = {{255}}>
        {{ {body} }}
    """)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path, **saving)
    return path


def scores(capsys, dataset, *models, options=()):
    twinsr("eval", dataset, *(part for model in models for part in ("--model", model)), "--json", *options)
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def dataset(tmp_path):
    for name, size in (("a", (64, 48)), ("a_b", (65, 49))):
        for side, view in zip("LR", real_pair(*size), strict=True):
            save(tmp_path / f"set/{name}_{side}.png", view)
    return tmp_path / "set"


def outputs(dataset, folder, error, spelling="{name}_{side}_Net"):
    """The truth, with every value wrong by `error`."""
    for path in dataset.iterdir():
        name, _, side = path.stem.rpartition("_")
        truth = read_rgb(path)
        save(
            folder / f"{spelling.format(name=name, side=side)}.png", np.where(truth < 128, truth + error, truth - error)
        )
    return folder


def test_one_table_holds_every_kind_of_method_with_its_time_and_crops(dataset, tmp_path, capsys):
    models = ("edge-x2", "lens-x2", graph(tmp_path / "other.onnx"), outputs(dataset, tmp_path / "theirs", 2))
    files = ("--crops", tmp_path / "crops", "--csv", tmp_path / "a.csv")
    found = scores(capsys, dataset, *models, options=files)["methods"]
    assert list(found) == ["bicubic", "edge-x2", "lens-x2", "other.onnx", "theirs/"]
    assert [row.get("ms", 0) > 0 for row in found.values()] == [True, True, True, True, False]
    assert found["theirs/"]["psnr"] == pytest.approx(20 * np.log10(255 / 2))
    assert found["other.onnx"]["psnr"] == pytest.approx(found["bicubic"]["psnr"], abs=0.05)
    assert found["edge-x2"]["psnr"] == scores(capsys, dataset, "edge-x2")["model"]["psnr"] > found["bicubic"]["psnr"]
    assert [row["method"] for row in csv.DictReader((tmp_path / "a.csv").open())] == 2 * list(found)
    sheet = read_rgb(tmp_path / "crops/a.png")
    assert sheet.shape[1] // (3 * 64) == len(found) + 1
    assert np.array_equal(sheet[-3 * 48 :: 3, -3 * 64 :: 3], read_rgb(dataset / "a_L.png"))

    twinsr("eval", dataset, "--model", models[2], "--model", models[3])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert (lines[1], lines[4][:2], lines[4][-1]) == (["psnr", "ssim", "ms"], ["theirs/", "42.11"], "-")


def test_methods_of_one_name_are_told_apart(dataset, tmp_path, capsys):
    folders = [outputs(dataset, tmp_path / f"{error}/results", error, "{side}/{name}") for error in (1, 4)]
    found = scores(capsys, dataset, *folders, options=("--scale", 2))["methods"]
    assert [round(found[str(folder)]["psnr"], 1) for folder in folders] == [48.1, 36.1]


def test_what_twinsr_stereo_wrote_scores_as_its_model_does(dataset, tmp_path, capsys):
    for path in list(dataset.iterdir()):
        view = read_rgb(path)[:48, :64]
        save(dataset / "lr_x2" / path.name, cv2.resize(view, (32, 24), interpolation=cv2.INTER_AREA))
    twinsr("stereo", dataset / "lr_x2", "--model", "edge-x2", "-o", tmp_path / "out")
    capsys.readouterr()
    found = scores(capsys, dataset, "edge-x2", tmp_path / "out")["methods"]
    assert found["out/"]["psnr"] == found["edge-x2"]["psnr"]


@pytest.mark.parametrize("blank", ["black", "dark noise", "one view", "gradient"])
def test_a_blank_scene_does_not_decide_the_ranking(blank, dataset, tmp_path, capsys):
    better, worse = outputs(dataset, tmp_path / "better", 2), outputs(dataset, tmp_path / "worse", 3)
    view = np.zeros((48, 64, 3), np.uint8)
    if blank == "dark noise":
        view = np.random.default_rng(0).integers(0, 4, view.shape, np.uint8)
    elif blank == "gradient":
        view += np.arange(64, dtype=np.uint8)[:, None]
    for side, truth in zip("LR", (view, real_pair(64, 48)[1] if blank == "one view" else view), strict=True):
        for folder, error in ((dataset, 0), (worse, 0), (better, 1)):
            save(folder / f"night_{side}.png", truth ^ error)
    found = scores(capsys, dataset, better, worse, options=("--scale", 2))
    assert found["left_out"] == ["night"] and "night" in found["notes"][-1]
    assert [round(found["methods"][name]["psnr"], 1) for name in ("better/", "worse/")] == [42.1, 38.6]
    assert found["scenes"]["night"]["worse/"]["psnr"] == 100


def test_other_methods_are_scored_beside_a_dual_lens_adaptation(tmp_path, capsys):
    for side, view in zip("LR", real_pair(256, 192), strict=True):
        save(tmp_path / f"set/a_{side}.png", view)
    truth = read_rgb(tmp_path / "set/a_L.png")
    save(tmp_path / "theirs/a_ig_x2_SR.png", truth)
    options = ("--dual-lens", "ig", "--steps", 1, "--crops", tmp_path / "crops")
    found = scores(capsys, tmp_path / "set", tmp_path / "theirs", graph(tmp_path / "other.onnx"), options=options)
    assert found["methods"]["theirs/"]["psnr"] == 100 > found["model"]["psnr"]
    assert found["methods"]["other.onnx"]["psnr"] == pytest.approx(found["bicubic"]["psnr"], abs=0.4)
    assert (tmp_path / "crops/a_ig_x2_others.png").exists()
    assert "needs a stereo pair" in refusal(capsys, "eval", tmp_path / "set", *options, "--model", "edge-x2")


FORMS = {
    "floats from 0 to 1": {"body": f"a = {CUBIC}(x, , twice)  y = Clip(a, zero, one)"},
    "floats from 0 to 255": {"body": f"a = Round(x)  y = {CUBIC}(a, , twice)"},
    "floats from -1 to 1 out": {"body": f"a = {CUBIC}(x, , twice)  b = Min(a, one)  c = Add(b, b)  y = Sub(c, one)"},
    "a fixed size": {"tensor": "float[1,3,32,40]"},
    "luma": {"tensor": "float[n,1,h,w]"},
    "multiples of 8": {
        "body": f"a = SpaceToDepth<blocksize=8>(x)  b = DepthToSpace<blocksize=8>(a)  y = {CUBIC}(b, , twice)"
    },
    "bytes, channels last": {
        "tensor": "uint8[1,h,w,3]",
        "body": f"""a = Cast<to=1>(x)  b = Transpose<perm=[0,3,1,2]>(a)  c = {CUBIC}(b, , twice)  d = Round(c)
            e = Clip(d, zero, white)  f = Transpose<perm=[0,2,3,1]>(e)  y = Cast<to=2>(f)""",
    },
    "weights in another file": {"save_as_external_data": True, "size_threshold": 0},
}


@pytest.mark.parametrize("form", FORMS)
def test_another_projects_graph_is_run_as_it_expects(form, tmp_path):
    upscale = ForeignGraph(graph(tmp_path / "a.onnx", **FORMS[form]))
    assert psnr(upscale(PICTURE), enlarge_bicubic(PICTURE, 2)) > 50, upscale.reading()


@given(st.lists(st.text("ab01_", min_size=1, max_size=5), min_size=1, max_size=6, unique=True), st.randoms())
def test_outputs_find_their_scenes_whatever_is_added_to_their_names(stems, random):
    scenes = list({"_".join(filter(None, stem.split("_"))) or "0" for stem in stems})
    named = [(f"results/{scene}_Net_x4", (scene,)) for scene in scenes]
    random.shuffle(named)
    assert _by_scene(named, scenes, "folder", "") == {scene: (scene,) for scene in scenes}


def test_what_cannot_be_compared_is_refused(dataset, tmp_path, capsys):
    def refused(*arguments):
        return refusal(capsys, "eval", dataset, "--model", *arguments)

    assert "edge-x2 is x2, edge-x4 is x4" in refused("edge-x2", "--model", "edge-x4")
    assert "makes 64x64 of 64x64" in refused(graph(tmp_path / "same.onnx", body="y = Identity(x)"))
    assert "takes 6 channels" in refused(graph(tmp_path / "six.onnx", "float[1,6,h,w]"))
    assert "only --device" in refused(graph(tmp_path / "plain.onnx"), "--self-ensemble")
    assert "no dual-lens cases" in refused("bicubic", "--recipe", "paper")
    folder = outputs(dataset, tmp_path / "theirs", 1)
    assert "not made from" in refused(folder, "--degradation", "camera")
    save(folder / "a_L_Net.png", PICTURE)
    assert "a_L_Net.png is 75x53" in refused(folder)
    shutil.copytree(folder, folder / "again")
    assert "both fit scene" in refused(folder)
    shutil.rmtree(folder / "again")
    (folder / "a_b_R_Net.png").unlink()
    assert "no output for 1 of 2 scenes, such as 'a_b'" in refused(folder)
