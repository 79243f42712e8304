"""What `mirror` publishes, skips and removes."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import hubconv
from hubconv.mirroring.workers import Processes
from support.corpus import HEADS, NAMED, Case
from support.manifests import write_manifest

CHECKPOINT, OTHER = HEADS.source.read_bytes(), Case("nemo-preln-tp2-bf16").source.read_bytes()


def statuses(**options):
    return [outcome.error or outcome.status for outcome in hubconv.mirror(**options).models]


def reasons():
    return [due.reason for due in hubconv.mirror(plan=True).models]


def cached():
    return [item.name for item in hubconv.cache().items if item.kind != "cards"]


@pytest.fixture
def here(monkeypatch):
    """Tasks run in this process, where they share one runner with the other tests."""
    monkeypatch.setattr(Processes, "_call", lambda self, call: call())


@pytest.fixture
def no_conversion(monkeypatch):
    return lambda: monkeypatch.setattr("hubconv.mirroring.task.publish_checked", None)


@pytest.mark.posix("SIGKILL")
def test_failures_and_a_crash_stop_nothing_and_a_second_run_is_light(cli, hub):
    def crash(method, path):
        if path == "/api/models/org/crash":  # a worker's first request for it
            children = psutil.Process().children()
            (worker,) = (child for child in children if "hubconv.mirroring.serve" in child.cmdline())
            worker.send_signal(signal.SIGKILL)

    good = [{"repo": "org/a"}, {"repo": "org/a", "revision": "v2", "tag": "two"}]
    write_manifest({"repo": "org/crash"}, {"repo": "org/lost", "from": "lost.nemo"}, *good)
    hub.before_request = crash
    run = cli("mirror")
    assert run.status == 1 and "2 failed, 2 published" in run.out
    assert "ended with status -9" in run.out and "lost.nemo does not exist" in run.out
    assert hub.repos.keys() == {"org/a"} and not cached()
    hub.requests.clear()
    command = [sys.executable, "-X", "importtime", "-m", "hubconv", "mirror", "--only", "org/a", "--json"]
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [model["status"] for model in json.loads(again.stdout)["models"]] == ["up to date"] * 2
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"torch", "transformers"}
    assert {method for method, _ in hub.requests} == {"GET"}


def test_the_plan_is_a_matrix_and_needs_no_token(cli, hub, here, monkeypatch):
    write_manifest({"repo": "org/a"}, {"repo": "org/a", "revision": "v2"}, {"repo": "org/b"})
    assert statuses(only="org/a@main") == ["published"]
    monkeypatch.delenv("HF_TOKEN")
    assert json.loads(cli("mirror", "--plan", "--json").out) == {
        "include": [{"repo": "org/a", "revision": "v2"}, {"repo": "org/b", "revision": "main"}]
    }
    assert "org/a@v2  the branch is missing" in cli("mirror", "--plan").out
    run = cli("mirror", "--only", "org/bb")
    assert run.status == 2 and "Did you mean org/b?" in run.err


def test_a_dry_run_sends_nothing_and_keeps_the_folder(hub, here):
    write_manifest({"repo": "org/a"})
    (outcome,) = hubconv.mirror(dry_run=True).models
    assert (outcome.status, outcome.report.passed, hub.requests) == ("verified", True, [])
    assert (outcome.folder / "model.safetensors").exists() and "licence is unknown" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"dtype": "float16"}, "dtype changed"),
        ({"max-shard-size": "1GB"}, "max-shard-size changed"),  # the files stay equal
        ({"license": "mit", "language": ["de"]}, "license, language changed"),
        ({"origin": "https://example.org/a"}, "origin changed"),
        ({"tag": "v1"}, "the tag v1 is missing, or on another model"),
        ({"from": "other.nemo"}, "an input changed"),
    ],
)
def test_a_change_is_published_once(here, change, reason):
    Path("other.nemo").write_bytes(OTHER)
    write_manifest({"repo": "org/a"})
    assert statuses() == ["published"]
    write_manifest({"repo": "org/a"} | change)
    assert reasons() == [reason]
    assert not hubconv.mirror().failed and reasons() == []


def test_a_new_converter_is_recorded_without_an_upload(hub, here, monkeypatch):
    write_manifest({"repo": "org/a"})
    hubconv.publish("nemo-bert", "org/a")
    monkeypatch.setattr("hubconv.conversion.VERSION", "9.0")
    assert reasons() == []
    for module in ("conversion", "mirroring.freshness"):
        monkeypatch.setattr(f"hubconv.{module}.CONVERTER", 1000)
    hub.requests.clear()
    assert not hubconv.publish("nemo-bert", "org/a").pushed.added
    assert (statuses(), hub.uploads, reasons()) == (["published"], [], [])


def test_published_files_must_be_whole(hub, here):
    write_manifest({"repo": "org/a"})
    assert statuses() == ["published"]
    hub.repos["org/a"].edit({"model.safetensors": None})
    assert statuses() == ["published"]
    hub.repos["org/a"].edit({"config.json": b"{}"})
    assert "was changed since" in statuses()[0]


def test_an_open_pull_request_counts(here, no_conversion):
    write_manifest({"repo": "org/a", "create-pr": True})
    assert statuses() == ["proposed"]
    no_conversion()
    assert statuses() == ["up to date"]


def test_a_pinned_source_is_not_asked_for_again(web, here):
    write_manifest(
        {"repo": "org/a", "from": web.add("/a.nemo", CHECKPOINT), "sha256": hashlib.sha256(CHECKPOINT).hexdigest()}
    )
    assert statuses() == ["published"]
    assert (statuses(), len(web.requests), cached()) == (["up to date"], 1, [])


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
def test_a_server_tells_or_the_download_does(web, here, validator, monkeypatch):
    web.validator = validator
    write_manifest({"repo": "org/a", "from": web.add("/a.nemo", CHECKPOINT)})
    assert statuses() == ["published"]
    with monkeypatch.context() as patch:
        patch.setattr("hubconv.mirroring.task.publish_checked", None)
        assert reasons() == ([] if validator else ["an input may have changed"])  # a plan never downloads
        assert statuses() == ["up to date"]
    web.files["/a.nemo"], web.modified = OTHER, "Sun, 03 Jan 2021 03:04:05 GMT"
    assert (statuses(), cached()) == (["published"], [])


def test_a_source_on_the_hub_is_compared_by_its_listing(hub, here):
    vocab = NAMED.assets["vocab"]
    source = hub.add("org/source", {"a.nemo": NAMED.source.read_bytes(), "b.nemo": OTHER, "notes.txt": b""})
    shutil.copy(vocab, "vocab.txt")
    write_manifest({"repo": "org/a", "from": "hf://org/source/a.nemo", "vocab": "vocab.txt"})
    assert statuses() == ["published"]
    source.edit({"notes.txt": b"more"})
    hub.requests.clear()
    assert statuses() == ["up to date"]
    assert not [path for _, path in hub.requests if path.endswith(".nemo")]
    Path("vocab.txt").write_bytes(vocab.read_bytes() + b"more\n")
    assert reasons() == ["an input may have changed"]
    shutil.copy(vocab, "vocab.txt")
    source.edit({"a.nemo": CHECKPOINT})
    assert reasons() == ["an input may have changed"]
    assert not cached()


def test_only_the_runs_own_downloads_are_removed_and_as_soon_as_they_can_be(web, hub, here):
    shared, earlier = web.add("/shared.nemo", CHECKPOINT), web.add("/earlier.nemo", CHECKPOINT)
    before = hubconv.pull(earlier).path
    write_manifest(
        {"repo": "org/a", "from": shared},
        {"repo": "org/b", "from": earlier, "out": "release"},
        {"repo": "org/c", "from": shared},
        {"repo": "org/d", "from": web.add("/refused.nemo", OTHER)},
    )
    hub.fail("403", "POST /api/models/org/d/commit")
    held = {}
    hub.before_request = lambda method, path: held.update(
        {path: {file.name for file in Path(os.environ["HUBCONV_CACHE"]).glob("downloads/**/*.nemo")}}
    )
    assert [outcome.status for outcome in hubconv.mirror().models] == [*["published"] * 3, "failed"]
    assert held["/api/models/org/d/preupload/main"] == {"earlier.nemo", "refused.nemo"}
    assert web.sent == 2 * len(CHECKPOINT) + len(OTHER)
    assert cached() == ["earlier.nemo"] and before.exists() and Path("release/model.safetensors").exists()


def test_a_new_file_in_a_local_folder_counts_only_if_it_would_be_read(here):
    case = Case("hf-bart-safetensors")
    folder = shutil.copytree(case.source, Path("bart"))
    (folder / "generation_config.json").unlink(missing_ok=True)
    write_manifest({"repo": "org/a", "recipe": "auto", "from": "bart"})
    assert statuses() == ["published"]
    (folder / "notes.log").write_text("not a part of it")
    assert reasons() == []
    (folder / "generation_config.json").write_text('{"num_beams": 2}')
    assert reasons() == ["an input changed"]
    assert (folder / "model.safetensors").exists()


def test_pieces_and_a_shared_dictionary_are_fetched_once_and_vouched_for(web, here):
    case = Case("fairseq-prenorm-model-parallel")
    entry = {"recipe": "fairseq"} | {
        key: web.add(f"/{file.name}", file.read_bytes()) for key, file in case.assets.items()
    }
    pieces = sorted(case.source.parent.glob("*.pt"))
    first = {name: min(web.add(f"/{name}/{file.name}", file.read_bytes()) for file in pieces) for name in "ab"}
    write_manifest(*(entry | {"repo": f"org/{name}", "from": address} for name, address in first.items()))
    assert statuses() == ["published"] * 2
    assert (web.sent, cached(), reasons()) == (sum(map(len, web.files.values())), [], [])
    web.files[f"/b/{pieces[1].name}"] += b"more"
    assert reasons() == ["an input may have changed"]


def test_a_tokenizer_that_the_checkpoint_names_is_an_input(web, hub, here):
    vocab, checkpoint = NAMED.assets["vocab"].read_bytes(), NAMED.source.read_bytes()
    words = hub.add("hubconv-corpus/tiny-uncased", {"vocab.txt": vocab})
    write_manifest(
        {"repo": "org/a", "from": web.add("/a.nemo", checkpoint), "sha256": hashlib.sha256(checkpoint).hexdigest()}
    )
    assert statuses() == ["published"]
    assert (reasons(), len(web.requests), cached()) == ([], 1, [])
    words.edit({"vocab.txt": vocab + b"more\n"})
    assert reasons() == ["an input may have changed"]
