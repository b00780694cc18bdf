from helpers import refusal, twinsr
from PIL import Image


def test_the_demo_replaces_only_its_own_files_unless_told(tmp_path, capsys):
    Image.new("L", (4, 4)).save(tmp_path / "comparison.png")
    assert "--overwrite" in refusal(capsys, "demo", "-o", tmp_path)
    assert Image.open(tmp_path / "comparison.png").size == (4, 4)
    twinsr("demo", "-o", tmp_path, "--overwrite")
    twinsr("demo", "-o", tmp_path)
    assert Image.open(tmp_path / "comparison.png").size > (4, 4)
