"""The release folder, and `verify` on it."""

import getpass
import hashlib
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import hubconv
from hubconv.release.staging import Staging
from support import loading
from support.corpus import CORPUS, HEADS, NAMED


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def reseal(folder):
    names = sorted(contents(folder).keys() - {"README.md", "SHA256SUMS"})
    sums = "".join(f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    (folder / "SHA256SUMS").write_bytes(sums.encode())


def test_the_hashes_cover_every_file_but_the_card(release):
    before = contents(release)
    reseal(release)
    assert contents(release) == before
    assert {"verification.json", "verification.svg", "provenance.json", "README.md"} < before.keys()
    assert [json.loads(before[f"{name}.json"])["format_version"] for name in ("verification", "provenance")] == [1, 1]


def test_the_same_source_gives_the_same_bytes_wherever_it_lies(released):
    HEADS.convert("out", source=shutil.copy(HEADS.source, "model.nemo"))
    assert contents("out") == contents(released(HEADS))


def test_provenance_hashes_every_input_and_no_file_tells_of_this_machine(tmp_path):
    NAMED.convert(tmp_path / "out", reference=NAMED.expected)
    files = contents("out")
    inputs = {item["name"]: item["sha256"] for item in json.loads(files["provenance.json"])["inputs"]}
    paths = (NAMED.source, NAMED.assets["vocab"], NAMED.expected)
    assert inputs == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    for secret in (str(tmp_path), str(CORPUS), f"/{getpass.getuser()}/", "fused_adam"):
        assert [name for name, content in files.items() if secret.encode() in content] == []


def test_shards_load_and_replace_the_single_file(release):
    HEADS.convert(release, max_shard_size="40kB")
    shards = sorted(release.glob("*.safetensors"))
    assert [shard.name for shard in shards] == [f"model-0000{n}-of-00004.safetensors" for n in (1, 2, 3, 4)]
    assert max(loading.output_errors(release, HEADS.expected).values()) <= loading.TOLERANCE


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_narrower_dtype_is_torchs_cast_and_its_drift_is_measured(dtype, released):
    report = HEADS.convert("out", dtype=dtype).report
    exact, narrow = load_file(released(HEADS) / "model.safetensors"), load_file("out/model.safetensors")
    assert all(narrow[name].equal(tensor.to(getattr(torch, dtype))) for name, tensor in exact.items())
    (drift,) = report.drift
    assert drift.kind == "dtype"
    assert report.checks[1].worst.error < 1e-5 < 1e-4 < drift.error
    assert hubconv.verify("out", source=HEADS.source).passed


@pytest.mark.parametrize("name", ["notes.txt", "config.json", ".git/HEAD"])
def test_out_never_removes_what_hubconv_did_not_write(name, release):
    (release / name).parent.mkdir(exist_ok=True)
    (release / name).write_text("mine")
    before = contents(release)
    with pytest.raises(hubconv.HubconvError, match=name):
        HEADS.convert(release)
    assert contents(release) == before


def test_out_is_not_another_folder_a_file_or_the_source(cli):
    Path("mine").mkdir()
    source = shutil.copy(HEADS.source, "mine")
    Path("theirs").mkdir()
    Path("theirs/README.md").write_text("mine")
    before = contents(".")
    for out in ("mine", source, "theirs", "theirs/README.md", "."):
        assert cli("convert", "nemo-bert", "--from", source, "--out", out).status == 1
    assert contents(".") == before


def test_a_full_disk_is_seen_first(refused, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(10**9, 10**9, 1000))
    assert "1.0 kB free" in refused(HEADS.source)


def test_a_failure_leaves_the_earlier_release(release, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(hubconv.VerificationError):
        HEADS.convert(release, tolerance=1e-12)
    assert contents(tmp_path) == before


KILLED = """
import os, signal, sys, hubconv, hubconv.release.folder as folder
from hubconv.release.staging import Staging
def die(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)
def die_between_the_renames(staging):
    staging.out.rename(staging._earlier), die()
{}
hubconv.convert("nemo-bert", source=sys.argv[1], out="release", no_verify=True, dtype="float16")
"""


@pytest.mark.posix("SIGKILL")
@pytest.mark.parametrize("hook", ["folder.write_papers = die", "Staging.put_in_place = die_between_the_renames"])
def test_a_kill_loses_nothing_and_the_next_run_tidies_up(hook, release, tmp_path):
    with (release / "README.md").open("a") as card:
        card.write("\nMy own words.\n")
    before = contents(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED.format(hook), HEADS.source]).returncode == -signal.SIGKILL
    HEADS.convert(release)
    assert contents(tmp_path) == before


def test_two_runs_cannot_write_one_folder():
    with Staging(Path("out"), []).locked(), pytest.raises(hubconv.HubconvError, match="Another hubconv"):
        HEADS.convert("out")


def test_verify_checks_hashes_and_that_the_model_runs(release, cli):
    assert [check.name for check in hubconv.verify(release).checks] == ["hashes", "runs"]
    weights = load_file(release / "model.safetensors")
    save_file({name: tensor for name, tensor in weights.items() if "query" not in name}, release / "model.safetensors")
    run = cli("verify", release)
    assert (run.status, "model.safetensors has changed" in run.err) == (3, True)
    reseal(release)
    run = cli("verify", release)
    assert (run.status, "lacks the tensors" in run.err) == (3, True)


def test_verify_from_the_source_repeats_every_check_and_changes_nothing(release):
    before = contents(release)
    report = hubconv.verify(release, source=HEADS.source)
    assert [check.name for check in report.checks if check.passed] == ["hashes", "tensors", "outputs", "tokenizer"]
    assert contents(release) == before


def test_one_changed_bit_fails_against_the_source(release, cli):
    content = bytearray((release / "model.safetensors").read_bytes())
    content[-4] ^= 1
    (release / "model.safetensors").write_bytes(content)
    reseal(release)
    assert "has not passed verification" in cli("push", release, "org/repo").err
    run = cli("verify", release, "--from", HEADS.source)
    assert (run.status, "does not have the bytes" in run.err) == (3, True)
    assert json.loads((release / "verification.json").read_bytes())["passed"] is False


def test_another_source_fails_and_leaves_the_verdict(release, cli):
    before = contents(release)
    assert cli("verify", release, "--from", NAMED.source).status == 3
    assert contents(release) == before


def test_an_unverified_folder_can_be_pushed_only_after_verify_from(cli, hub):
    HEADS.convert("out", no_verify=True, drop=["model.binary_head"], max_shard_size=50_000)
    assert json.loads(Path("out/verification.json").read_bytes())["passed"] is None
    assert "not been verified" in Path("out/README.md").read_text()
    assert cli("verify", "out").status == 0
    assert cli("push", "out", "org/repo").status == 1
    assert not hub.repos
    assert cli("verify", "out", "--from", HEADS.source).status == 0
    assert cli("push", "out", "org/repo").status == 0
    assert b"not been verified" not in hub.repos["org/repo"].files["README.md"]


def test_a_later_format_asks_for_an_upgrade(release, cli):
    (release / "provenance.json").write_text('{"format_version": 2}')
    assert "Upgrade" in cli("verify", release).err


def test_hashes_cannot_name_a_file_outside_the_folder(release, cli, hub):
    Path("secret").write_bytes(b"")
    with (release / "SHA256SUMS").open("a") as sums:
        sums.write(f"{hashlib.sha256().hexdigest()}  ../secret\n")
    assert cli("push", release, "org/repo").status == 1
    assert not hub.repos


def test_a_bad_field_is_named_with_its_fault(release, cli):
    path = release / "provenance.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"options": [1]}))
    assert "(options: Input should be a valid dictionary)." in cli("verify", release).err
