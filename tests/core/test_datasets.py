import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinsr.datasets import find_scenes
from twinsr.errors import TwinsrError

LAYOUTS = [
    ("left/{}.png", "right/{}.png"),
    ("{}/left.png", "{}/right.png"),
    ("{}_L.png", "{}_R.png"),
    ("Left/{}.JPG", "Right/{}.jpeg"),
    ("left/left_{}.png", "right/right_{}.png"),
    ("hr/{}/hr0.png", "hr/{}/hr1.png"),
    ("{}/im0.png", "{}/im1.png"),
    ("image_2/{}.png", "image_3/{}.png"),
    ("{}-imgLeft.png", "{}-imgRight.png"),
]


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@given(st.sampled_from(LAYOUTS), st.sets(st.sampled_from(["001", "LOLL", "Lab R2", "cleft", "é 7", "a.b"]), min_size=1))
def test_pairs_are_found_by_name(layout, names):
    with tempfile.TemporaryDirectory() as root:
        expected = {tuple(Path(root, side.format(name)) for side in layout) for name in names}
        folder_of(Path(root), *(path for pair in expected for path in pair), ".DS_Store", "left/._001.png")
        assert {scene.high for scene in find_scenes(Path(root), 4)} == expected


def test_a_side_word_in_a_scenes_name_is_not_its_side(tmp_path):
    folder_of(tmp_path, *(f"turn_{way}/{side}.png" for way in ("left", "right") for side in ("left", "right")))
    assert [scene.name for scene in find_scenes(tmp_path, 4)] == ["turn_left", "turn_right"]


@pytest.mark.parametrize(
    "files",
    [
        ["hr/a/hr0.png", "hr/a/hr1.png", "lr_x4/a/lr0.png", "lr_x4/a/lr1.png", "lr_x2/a/lr0.png", "lr_x2/a/lr1.png"],
        ["HR/a_L.png", "HR/a_R.png", "LR_x4/a_L.png", "LR_x4/a_R.png"],
        ["a/hr0.png", "a/hr1.png", "a/lr0.png", "a/lr1.png"],
    ],
)
def test_given_inputs_are_matched_to_their_scale(tmp_path, files):
    (scene,) = find_scenes(folder_of(tmp_path, *files), 4)
    assert (scene.name, *scene.high, *scene.low) == ("a", *(tmp_path / name for name in files[:4]))


def test_an_unpaired_file_is_named_and_shifts_nothing(tmp_path, caplog):
    folder_of(tmp_path, "left/a.png", "left/b.png", "left/c.png", "right/a.png", "right/c.png")
    assert [scene.high[1].name for scene in find_scenes(tmp_path, 4)] == ["a.png", "c.png"]
    assert "left/b.png" in caplog.text


def test_two_files_for_one_view_are_refused(tmp_path):
    with pytest.raises(TwinsrError, match="same view"):
        find_scenes(folder_of(tmp_path, "a_L.png", "a_L.jpg", "a_R.png"), 4)


def test_an_empty_folder_names_the_layouts(tmp_path):
    with pytest.raises(TwinsrError, match=r"left/NAME\.png"):
        find_scenes(tmp_path, 4)
