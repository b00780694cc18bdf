import contextlib
import re

import pytest
from helpers import ROOT, python, refusal, twinsr

from twinsr import console
from twinsr.cli import COMMANDS

NESTED = ["calibrate int8", "calibrate rig", "train finetune", "train camera-x2", "train dual-lens", "train shipped"]


def shown(capsys, command):
    with contextlib.suppress(SystemExit):
        twinsr(*command.split(), "--help")
    return capsys.readouterr().out


@pytest.mark.parametrize("command", [*COMMANDS, *NESTED])
def test_help_names_its_command_and_reads_well(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = shown(capsys, command)
    assert text.startswith(f"usage: twinsr {command} ")
    assert max(map(len, text.splitlines())) <= (120 if command == "ros" else 80)
    assert not re.search(r"\{None|default: None|default: \)|options options|\bSTR\b", text)


@pytest.mark.parametrize("command", [name for name in (*COMMANDS, *NESTED) if name not in ("ros", "calibrate")])
def test_help_lists_the_options_that_the_parser_takes(command, capsys, monkeypatch):
    def options(text):
        return {name.replace("no-", "") for name in re.findall(r"^(?:  |│ )(?:-\w[^,\n]*, )?--(\w[\w-]*)", text, re.M)}

    monkeypatch.setenv("COLUMNS", "64")
    ours = options(shown(capsys, command))
    monkeypatch.setattr(console, "_HELP", set())
    assert ours - {"network"} == options(shown(capsys, command)) - {"network"}


def test_a_script_is_named_as_it_was_run():
    assert python("export/to_onnx.py", "--help", cwd=ROOT).startswith("usage: python export/to_onnx.py [OPTIONS]")


def test_an_option_is_described_with_its_values_and_default(capsys):
    text = " ".join(shown(capsys, "train camera-x2").split())
    assert "--optimiser adamw|muon Muon takes the inner" in text and "AdamW. (default: muon)" in text
    assert "--no-varied" in text
    assert "choose from int8, rig" in refusal(capsys, "calibrate", "lens")
