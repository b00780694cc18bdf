import csv
import json

import numpy as np
import pytest
from helpers import LITE, real_pair, refusal, save, shared, twinsr

from twinsr.train.evaluation.disparity_error import disparity_error, sgbm_disparity


def scores(capsys, *arguments):
    twinsr("eval", *arguments, "--json")
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("scale", "published"), [(4, 24.38), (2, 28.61)])
def test_bicubic_scores_as_in_the_papers(scale, published, capsys):
    found = scores(capsys, shared("data/stereo/test/KITTI2015"), "--model", "bicubic", "--scale", scale)
    assert (len(found["scenes"]), round(found["bicubic"]["psnr"], 2)) == (20, published)


def test_scene_names_stay_text_in_the_csv_and_crops_are_written(tiny_onnx, tmp_path, capsys):
    for side, view in zip("LR", real_pair(96, 64), strict=True):
        save(tmp_path / "set" / f"=SUM(1,2)_{side}.png", view)
    found = scores(
        capsys, tmp_path / "set", "--model", tiny_onnx, "--csv", tmp_path / "a.csv", "--crops", tmp_path / "c"
    )
    rows = list(csv.DictReader((tmp_path / "a.csv").open()))
    assert [(row["scene"], row["method"]) for row in rows] == [("'=SUM(1,2)", "bicubic"), ("'=SUM(1,2)", "tiny")]
    assert float(rows[1]["psnr"]) == pytest.approx(found["model"]["psnr"], abs=1e-4)
    assert [path.name for path in (tmp_path / "c").iterdir()] == ["=SUM(1,2).png"]


def test_the_perceptual_score_is_labelled_and_made_from_its_parts(pairs_folder, vgg_file, capsys):
    found = scores(capsys, pairs_folder, "--model", LITE, "--backend", "torch", "--perceptual", "--vgg", vgg_file)
    own = found["model"]
    assert 0 < own["lpips"] < found["bicubic"]["lpips"]
    assert own["score"] == pytest.approx(1 - own["lpips"] - 0.1 * own["disparity_px"] / 192)
    assert "not NTIRE's official" in found["notes"][-1]
    assert "VGG-16" in found["notes"][-2] and "not comparable" in found["notes"][-2]


def test_disparity_error_is_in_pixels():
    left = np.random.default_rng(0).integers(0, 256, (40, 400, 3), np.uint8)
    pair, nearer = (np.stack([left, np.roll(left, -shift, 1)]) for shift in (5, 8))
    assert disparity_error(pair, sgbm_disparity(pair)) == 0
    assert disparity_error(nearer, sgbm_disparity(pair)) == pytest.approx(3, abs=0.2)


def test_an_empty_folder_is_refused(tmp_path, capsys):
    assert "holds no full-size stereo pairs" in refusal(capsys, "eval", tmp_path, "--model", "bicubic")
