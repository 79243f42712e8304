"""The command line's contract, and the API's."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import hubconv
from hubconv import options
from support.corpus import HEADS, NAMED, Case
from support.nemo import Nemo

CONVERT = ["convert", "nemo-bert", "--from", str(HEADS.source), "--out", "out"]
HUBCONV = [sys.executable, "-m", "hubconv"]


def test_a_real_process_logs_plain_lines_and_prints_the_result():
    Path("torch.py").write_text("raise SystemExit('the current folder must not be on the path')")
    done = subprocess.run([Path(sys.executable).with_name("hubconv"), *CONVERT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Verification passed")
    assert "B/s" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.posix("needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_with_bytes_and_speed():
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    subprocess.run([*HUBCONV, *CONVERT, "--no-verify"], stdout=subprocess.DEVNULL, stderr=theirs, env=environment)
    shown = os.read(ours, 2**16).decode()
    assert "━" in shown
    assert "150.5/150.5 kB" in shown


def test_a_skipped_verification_names_the_command_that_makes_up_for_it(cli):
    shown = cli(*CONVERT[:-1], "my release", "--no-verify").out
    _, *words = shlex.split(shown.split("`")[1])
    assert words == ["verify", "my release", "--from", "SOURCE"]
    assert cli(*words[:-1], HEADS.source).out.startswith("Verification passed")


def test_an_interrupt_is_said_and_leaves_nothing(cli, monkeypatch):
    monkeypatch.setattr("hubconv.release.writing.feed", Mock(side_effect=KeyboardInterrupt))
    run = cli(*CONVERT, "--no-verify")
    assert (run.status, run.out, run.err.splitlines()[-1]) == (130, "", "Interrupted.")
    assert not list(Path().glob("*out*"))


def test_json_is_one_object_also_for_an_error(cli):
    assert json.loads(cli(*CONVERT, "--json").out)["report"]["passed"] is True
    run = cli("inspect", "missing.nemo", "--json")
    assert (run.status, json.loads(run.out)) == (1, {"error": "missing.nemo does not exist.", "exit_status": 1})


def test_quiet_prints_only_the_folder(cli):
    assert cli(*CONVERT, "--quiet", "--license", "mit") == (0, "out\n", "")


def test_the_traceback_is_for_debugging_only(cli, monkeypatch):
    assert "Traceback" not in cli("inspect", "missing.nemo").err
    monkeypatch.setenv("HF_DEBUG", "1")
    assert "Traceback" in cli("inspect", "missing.nemo").err


@pytest.mark.parametrize(
    "words",
    [
        ["convert", "nemo-bert"],
        ["convert", "nemo-bert", "--out", "out", "--from"],
        ["convert", "nemo-brt", "--out", "out"],
        ["publish", "nemo-bert", "no-namespace"],
        ["publish", "nemo-bert", "org/repo", "--no-verify"],
        ["publish", "nemo-bert", "org/repo", "--private", "--public"],
        [*CONVERT, "--to", "onnx"],
        [*CONVERT, "--dtype", "int8"],
        [*CONVERT, "--tolerance", "nan"],
        [*CONVERT, "--max-shard-size", "big"],
        [*CONVERT, "--set", "lowercase"],
        [*CONVERT, "--license", "other"],
        [*CONVERT, "--license", "mit\nbase_model: x"],
        [*CONVERT, "--origin", "https://user:secret@example.org/a"],
        [*CONVERT, "--origin", "https://example.org/a?X-Amz-Signature=secret"],
    ],
)
def test_wrong_usage_exits_2(words, cli):
    run = cli(*words)
    assert (run.status, run.out, list(Path().iterdir())) == (2, "", [])
    assert "secret" not in run.err


def test_help_shows_every_option_and_no_upstream_spelling(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = cli("publish", "--help").out
    assert [key for key in options.declared(options.PublishOptions) if options.flag(key) not in shown] == []
    assert "--input_name_or_path" not in shown
    assert cli("--version").out == f"hubconv {hubconv.__version__}\n"


def test_a_value_may_start_with_a_dash(cli):
    shutil.copy(HEADS.source, "-a.nemo")
    assert cli("convert", "nemo-bert", "--from=-a.nemo", "--out", "--json", "--no-verify", "--quiet").out == "--json\n"


def test_the_upstream_scripts_spellings_work(cli):
    assert cli("convert", "nemo-bert", "--input_name_or_path", HEADS.source, "--output_path=out").status == 0


def test_without_from_the_one_fitting_checkpoint_is_taken(cli):
    command = ("convert", "nemo-bert", "--out", "out")
    Path("notes.txt").touch()
    assert "no checkpoint for nemo-bert. It holds:\n  - notes.txt" in cli(*command).err
    gpt = Nemo(HEADS)
    gpt.config["target"] = "nemo.MegatronGPTModel"
    gpt.pack("gpt.nemo")
    shutil.copy(HEADS.source, "a.nemo")
    assert cli(*command).status == 0
    shutil.copy(NAMED.source, "b.nemo")
    assert "several checkpoints for nemo-bert. It holds:\n  - a.nemo\n  - b.nemo\n" in cli(*command).err


def test_inspect_describes_the_model(cli):
    shown = cli("inspect", Case("nemo-postln-tp2-pp2").source).out
    for fact in ("2 tensor-parallel × 2 pipeline-parallel", "4 post-LN layers", "uncased, 290 tokens", "yes"):
        assert fact in shown
    assert hubconv.inspect(HEADS.source).model.parameters == 34_575


def test_inspect_gives_the_reasons_why_a_target_cannot_hold_a_model(refused):
    nemo = Nemo(Case("nemo-preln-gzip-old"))
    source = nemo.set_state({k: v for k, v in nemo.state().items() if "final_layernorm" not in k}).pack("a.nemo")
    assert hubconv.inspect(source).targets["transformers"] == ["its pre-LN layers have no final norm"]
    assert "transformers cannot hold this model" in refused(source)


def test_the_api_raises_its_own_errors_only(tmp_path):
    with pytest.raises(hubconv.UsageError, match="Did you mean dtype"):
        HEADS.convert("out", dtyp="float16")
    Path("file").touch()
    with pytest.raises(hubconv.HubconvError, match="file"):
        HEADS.convert("file/out")


def test_an_unguarded_script_runs_once_and_its_conversions_share_a_worker():
    Path("script.py").write_text(
        "import sys, hubconv\n"
        "sys.addaudithook(lambda event, arguments: event == 'subprocess.Popen' and print('worker'))\n"
        "for out in 'ab':\n"
        "    print(hubconv.convert('nemo-bert', source=sys.argv[1], out=out).report.passed)\n"
    )
    done = subprocess.run([sys.executable, "script.py", HEADS.source], capture_output=True, text=True)
    assert done.stdout.split() == ["worker", "True", "True"]
