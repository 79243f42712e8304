"""`verify` of a published release, whose provenance anybody may have written."""

import hashlib
import json

import pytest

import hubconv
from support.corpus import HEADS, NAMED

NEMO = HEADS.source.read_bytes()
EVERY_CHECK = {"hashes", "tensors", "outputs", "tokenizer"}


def checks(**options):
    return {check.name for check in hubconv.verify("hf://org/repo", **options).checks}


def forge(hub, files):
    """Change files as a publisher can, with hashes to match."""
    repo = hub.repos["org/repo"]
    sums = repo.files["SHA256SUMS"]
    for name, content in files.items():
        sums = sums.replace(*(hashlib.sha256(item).hexdigest().encode() for item in (repo.files[name], content)))
    repo.edit(files | {"SHA256SUMS": sums})


def forge_provenance(hub, address=None, **options):
    provenance = json.loads(hub.repos["org/repo"].files["provenance.json"])
    provenance["options"] |= options
    if address:
        provenance["address"] = provenance["inputs"][0]["address"] = address
    forge(hub, {"provenance.json": json.dumps(provenance).encode()})


@pytest.fixture
def published(web):
    hubconv.publish("nemo-bert", "org/repo", source=(address := web.add("/bert.nemo", NEMO)), dtype="float16")
    hubconv.cache(clear=True)
    web.requests.clear()
    return address


def test_an_audit_names_the_source_and_repeats_every_check(published, cli, web):
    run = cli("verify", "hf://org/repo", "--json")
    assert run.status == 0 and f"Fetching the source from {published}" in run.err
    assert {check["name"] for check in json.loads(run.out)["checks"]} >= EVERY_CHECK
    assert [asked.path for asked in web.requests] == ["/bert.nemo"]


def test_changed_weights_fail_with_or_without_matching_hashes(published, hub, cli):
    weights = hub.repos["org/repo"].files["model.safetensors"]
    forge(hub, {"model.safetensors": weights[:-2] + b"\x00\x3c"})
    run = cli("verify", "hf://org/repo")
    assert run.status == 3 and "tensors" in run.err
    hub.repos["org/repo"].edit({"model.safetensors": weights, "pytorch_model.bin": b"other"})
    run = cli("verify", "hf://org/repo")
    assert run.status == 3 and "model.safetensors has changed" in run.err and "pytorch_model.bin is not" in run.err


def test_a_source_that_changed_is_refused(published, web, cli):
    web.add("/bert.nemo", NEMO + bytes(512))
    run = cli("verify", "hf://org/repo")
    assert run.status == 1 and "provenance.json does not list" in run.err and "--from" in run.err
    assert checks(source=HEADS.source) >= EVERY_CHECK


def test_a_provenance_cannot_name_a_local_file(published, hub, cli):
    forge_provenance(hub, address=str(HEADS.source))
    assert checks() == {"hashes", "runs"}
    forge_provenance(hub, address=HEADS.source.as_uri())
    assert cli("verify", "hf://org/repo").status == 1
    forge_provenance(hub, address=published, config=str(HEADS.expected))
    run = cli("verify", "hf://org/repo")
    assert "not compared with its source" in run.err and "pass --config" in run.err


def test_a_provenance_gets_no_credentials_and_no_inside_host(published, hub, web, cli, monkeypatch):
    monkeypatch.setenv("HUBCONV_NGC_URL", web.url)
    monkeypatch.setenv("NGC_API_KEY", "of-ngc")
    hub.add("org/private", {"bert.nemo": NEMO}, private=True)
    for address in ("hf://org/private/bert.nemo", "ngc://o/t/m:1/bert.nemo"):
        forge_provenance(hub, address=address)
        assert "An audit sends no credentials" in cli("verify", "hf://org/repo").err
    assert not web.credentials
    inside = published.replace("127.0.0.1", "localhost")  # the same server, but not under the name of the Hub's host
    for address in (inside, web.add("/moved.nemo", inside)):
        forge_provenance(hub, address=address)
        assert "not a public host" in cli("verify", "hf://org/repo").err
    assert "/bert.nemo" not in [asked.path for asked in web.requests]


def test_an_input_without_an_address_is_asked_for_by_its_option(hub, cli):
    hub.add("org/source", {"e5.nemo": NAMED.source.read_bytes()})
    hubconv.publish("nemo-bert", "org/repo", source="hf://org/source/e5.nemo", **NAMED.assets)
    assert "pass --vocab vocab.txt" in cli("verify", "hf://org/repo", "--quiet").err
    assert checks(**NAMED.assets) >= EVERY_CHECK


@pytest.mark.parametrize("options", [{}, {"tokenizer": "hubconv-corpus/tiny-uncased"}])
def test_the_recorded_commits_count_and_not_the_latest(hub, options):
    vocab = NAMED.assets["vocab"]
    tokenizer = hub.add("hubconv-corpus/tiny-uncased", {"vocab.txt": vocab.read_bytes()})
    source = hub.add("org/source", {"e5.nemo": NAMED.source.read_bytes()})
    hubconv.publish("nemo-bert", "org/repo", source="hf://org/source", **options)
    tokenizer.edit({"vocab.txt": b"other"})
    source.edit({"e5.nemo": None})
    hubconv.cache(clear=True)
    assert checks() >= EVERY_CHECK


def test_the_origin_of_a_local_file_is_used_unless_it_is_a_page(web):
    hubconv.publish("nemo-bert", "org/repo", source=HEADS.source, origin=web.add("/bert", b"<html>About it"))
    assert checks() == {"hashes", "runs"}
    web.add("/bert", NEMO)
    assert checks() >= EVERY_CHECK


def test_what_is_no_release_is_refused_before_its_weights_are_fetched(hub, cli):
    hub.add("org/repo", {"model.safetensors": b"weights"})
    assert "is not a release of hubconv" in cli("verify", "hf://org/repo").err
    assert not any("safetensors" in path for _, path in hub.requests)


def test_an_edit_that_no_probe_feels_fails_the_audit(published, hub, cli):
    config = json.loads(hub.repos["org/repo"].files["config.json"]) | {"hidden_dropout_prob": 0.9}
    forge(hub, {"config.json": json.dumps(config).encode()})
    run = cli("verify", "hf://org/repo")
    assert run.status == 3 and "config.json is not what the recorded source and options give" in run.err
