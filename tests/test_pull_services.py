"""Each service's addresses and credentials."""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants, snapshot_download

import hubconv
from support.corpus import HEADS, NAMED, Case
from support.hub import WRITER

NEMO = HEADS.source.read_bytes()
PIECES = Case("fairseq-prenorm-model-parallel")


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def downloads(hub):
    return sorted(path.split("/", 5)[5] for _, path in hub.requests if "/resolve/" in path)


def inputs(folder="out"):
    return json.loads(Path(folder, "provenance.json").read_bytes())["inputs"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def service(web, monkeypatch):
    """A server in the place of every service, for a user who has a credential for each."""
    for name in ("GITHUB_SERVER_URL", "HUBCONV_TFHUB_URL", "HUBCONV_KAGGLE_URL", "HUBCONV_NGC_URL"):
        monkeypatch.setenv(name, web.url + "/" + name.split("_")[-2].lower())
    monkeypatch.setenv("GITHUB_API_URL", f"{web.url}/api")
    for name, secret in {"GH_TOKEN": "of-github", "KAGGLE_API_TOKEN": "of-kaggle", "NGC_API_KEY": "of-ngc"}.items():
        monkeypatch.setenv(name, secret)
    return web


@pytest.mark.parametrize(
    "name", [PIECES.name, "tfhub-ckpt-bert-adam", "tfhub-tf2-bert-v2-uncased", "nemo-postln-tp2-pp2"]
)
def test_a_repository_is_read_like_a_folder_and_only_as_needed(hub, name):
    case = Case(name)
    repo = hub.add("org/source", files_of(case.folder) | {"unrelated.bin": b"large"})
    address = f"hf://org/source/{case.source.relative_to(case.folder)}"
    assets = {key: f"hf://org/source/{path.relative_to(case.folder)}" for key, path in case.assets.items()}
    case.convert("out", source=address, no_verify=True, **assets)
    case.convert("local", no_verify=True)
    assert Path("out/model.safetensors").read_bytes() == Path("local/model.safetensors").read_bytes()
    pinned = f"hf://org/source@{repo.branches['main'].id}/"
    assert sorted(item["address"] for item in inputs()) == [pinned + name for name in downloads(hub)]
    assert "unrelated.bin" not in downloads(hub)


def test_a_branch_is_followed_and_a_commit_is_kept(hub):
    repo = hub.add("org/source", {"a.bin": b"first"})
    first = hubconv.pull("hf://org/source/a.bin")
    repo.edit({"a.bin": b"second"})
    assert hubconv.pull(f"{hub.url}/org/source/blob/main/a.bin").path.read_bytes() == b"second"
    hub.requests.clear()
    assert hubconv.pull(first.address).path.read_bytes() == b"first" and not hub.requests


def test_a_missing_repository_or_file_is_explained(hub, refused):
    hub.add("org/source", {"a.bin": b"a"})
    assert "HF_TOKEN" in refused("hf://org/other")
    assert "has no b.nemo" in refused("hf://org/source/b.nemo")
    assert "has no" in refused("hf://org/source/../..")


def test_a_public_repository_needs_no_token_and_a_private_one_is_not_named(hub, cli, monkeypatch):
    hub.add("org/open", {"bert.nemo": NEMO})
    hub.add("org/unannounced", {"bert.nemo": NEMO}, private=True)
    run = cli("publish", "nemo-bert", "org/repo", "--from", "hf://org/unannounced/bert.nemo")
    assert run.status == 1 and "needed credentials" in run.err and "unannounced" not in run.err
    HEADS.convert("out", source="hf://org/unannounced/bert.nemo", no_verify=True)
    assert not any(b"unannounced" in content for content in files_of(Path("out")).values())
    monkeypatch.setattr("huggingface_hub.get_token", lambda: pytest.fail("the token was looked for"))
    assert hubconv.pull("hf://org/open/bert.nemo").address


def test_pull_fetches_a_named_tokenizer_for_use_offline(hub, monkeypatch):
    hub.add("hubconv-corpus/tiny-uncased", {"vocab.txt": NAMED.assets["vocab"].read_bytes()})
    hub.add("org/source", {"e5.nemo": NAMED.source.read_bytes()})
    assert {item.role for item in hubconv.pull("hf://org/source/e5.nemo").inputs} == {"checkpoint", "tokenizer"}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert hubconv.convert("nemo-bert", source="hf://org/source/e5.nemo", out="out").report.passed
    assert not hub.requests


def test_a_hub_name_is_pulled_converted_offline_and_passes_its_licence_on(hub, release, monkeypatch):
    files = files_of(release) | {"README.md": b"---\nlicense: mit\nlanguage: de\n---\n", "flax_model.msgpack": b"large"}
    hub.add("org/source", files)
    hubconv.pull("org/source")
    assert "flax_model.msgpack" not in downloads(hub)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hubconv.convert("auto", source="org/source", out="out").report.passed
    assert "license: mit" in Path("out/README.md").read_text()
    hubconv.convert("auto", source="org/source", out="other", license="cc0-1.0", no_verify=True)
    front = Path("other/README.md").read_text().split("---")[1]
    assert "license: cc0-1.0" in front and "- de" in front
    assert "outputs" in [check.name for check in hubconv.verify("out").checks]


def test_what_huggingface_hub_has_cached_is_not_downloaded_again(hub):
    hub.add("org/source", {"bert.nemo": NEMO})
    snapshot_download("org/source")
    hub.requests.clear()
    assert hubconv.pull("hf://org/source/bert.nemo").path.read_bytes() == NEMO and not downloads(hub)


def test_one_address_finds_the_other_pieces(web):
    addresses = {name: web.add(f"/{name}", content) for name, content in files_of(PIECES.source.parent).items()}
    names = {"dict": "dict.src.txt", "target_dict": "dict.tgt.txt", "vocab": "encoder.json", "merges": "vocab.bpe"}
    options = {key: addresses[name] for key, name in names.items()}
    assert PIECES.convert("out", source=addresses[PIECES.source.name], **options).report.passed
    assert {item["address"] for item in inputs()} == {*addresses.values()}
    assert "outputs" in [check.name for check in hubconv.verify("out").checks]


@pytest.mark.parametrize(
    ("address", "route"),
    [
        ("https://tfhub.dev/google/small/bert/4", "/tfhub/google/small/bert/4?tf-hub-format=compressed"),
        (
            "https://www.kaggle.com/models/o/bert/tensorFlow2/en/4",
            "/kaggle/api/v1/models/o/bert/tensorFlow2/en/4/download",
        ),
        (
            "https://kaggle.com/models/o/bert/frameworks/tensorFlow2/variations/en/versions/4",
            "/kaggle/api/v1/models/o/bert/tensorFlow2/en/4/download",
        ),
    ],
)
def test_tf_hub_and_kaggle(service, address, route):
    service.add(
        route, service.add("/storage/a?X-Goog-Signature=1", Case("tfhub-tf2-bert-v4-targz").source.read_bytes())
    )
    assert hubconv.inspect(address).recipe == "tfhub-bert"
    assert hubconv.pull(address).address == address and not service.credentials


def test_ngc_gives_a_zip_or_one_file(service):
    Path("files").mkdir()
    Path("files/bert.nemo").write_bytes(NEMO)
    service.add(
        "/ngc/v2/models/nvidia/nemo/bert/versions/1.0rc1/zip",
        Path(shutil.make_archive("a", "zip", "files")).read_bytes(),
    )
    service.add("/ngc/v2/models/nvidia/bert/versions/1/files/bert.nemo", NEMO)
    for address in ("ngc://nvidia/nemo/bert:1.0rc1", "ngc://nvidia/bert:1/bert.nemo"):
        assert hubconv.inspect(address).recipe == "nemo-bert"
    assert not service.credentials


@pytest.mark.parametrize("name", ["github", "kaggle", "ngc", "password"])
def test_a_credential_goes_to_its_own_service_and_no_further(service, servers, name):
    stored = (storage := servers()).add("/object?sig=1", NEMO)
    if name == "github":
        address, header = f"{service.url}/server/o/r/releases/download/v1/bert.nemo", bearer("of-github")
        assets = json.dumps({"assets": [{"name": "other", "id": 6}, {"name": "bert.nemo", "id": 7}]}).encode()
        service.add("/api/repos/o/r/releases/tags/v1", assets, header)
        service.add("/api/repos/o/r/releases/assets/7", stored, header | {"Accept": "application/octet-stream"})
    elif name == "kaggle":
        address, header = "https://www.kaggle.com/models/o/m/f/v/1", bearer("of-kaggle")
        service.add("/kaggle/api/v1/models/o/m/f/v/1/download", stored, header)
    elif name == "ngc":
        address, header = "ngc://o/t/m:1/bert.nemo", bearer("of-ngc")
        service.add("/ngc/v2/org/o/team/t/models/m/versions/1/files/bert.nemo", stored, header)
    else:
        header = {"Authorization": "Basic " + base64.b64encode(b"me:p@ss").decode()}
        address = service.add("/bert.nemo", stored, header).replace("://", "://me:p%40ss@")
    result = hubconv.pull(address)
    assert result.path.read_bytes() == NEMO
    assert (result.address, result.inputs[0].address, result.inputs[0].needed_credentials) == (None, None, True)
    assert "Authorization" not in service.requests[0].headers
    assert {*service.credentials} == {header["Authorization"]} and not storage.credentials


def test_a_signed_address_is_recorded_by_its_file_name_alone(web, cli):
    source = web.add("/hush/bert.nemo?X-Amz-Signature=hush", NEMO)
    reference = web.add("/hush/outputs.safetensors?sig=hush", HEADS.expected.read_bytes())
    run = cli("convert", "nemo-bert", "--from", source, "--reference", reference, "--out", "out")
    assert run.status == 0 and "hush" not in run.out + run.err
    assert not any(b"hush" in content for content in files_of(Path("out")).values())
    assert [(item["name"], item["needed_credentials"]) for item in inputs()] == [
        ("bert.nemo", True),
        ("outputs.safetensors", True),
    ]


@pytest.mark.parametrize("faults", [[], ["cut"] * 6])
def test_a_traceback_holds_nothing_private(web, tmp_path, faults):
    web.faults = faults
    address = web.add("/hush/bert.nemo?sig=hush", b"no archive" * 999).replace("://", "://me:hush@")
    command = [sys.executable, "-m", "hubconv", "convert", "nemo-bert", "--from", address, "--out", "out"]
    environment = os.environ | {"HF_DEBUG": "1", "HOME": str(tmp_path)}
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "Traceback" in said and "hush" not in said and 'File "/' not in said


def test_a_crash_and_a_library_s_log_hold_nothing_private():
    code = (
        "import logging, sys, hubconv, hubconv.cli.main as cli\n"
        "def push(*arguments, token, **options):\n"
        "    logging.getLogger('library').warning('PUT %s', address := 'https://host.invalid/a?sig=' + token)\n"
        "    raise RuntimeError(address, token)\n"
        "hubconv.push = push\n"
        "cli.main()"
    )
    command = [sys.executable, "-c", code, "push", "release", "org/repo", "--token", "hush-hush"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert "PUT https" in said and "RuntimeError" in said and "hush" not in said and 'File "/' not in said


@pytest.mark.posix("sets HOME")
def test_messages_shorten_the_home_folder_and_hide_tokens(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = cli("inspect", tmp_path / f"{WRITER}.nemo", "--json")
    assert json.loads(run.out)["error"] == "~/[hidden].nemo does not exist." and str(tmp_path) not in run.err


@pytest.mark.parametrize("query", ["", "?signature=secret"])
def test_a_private_download_stays_private_under_its_path_in_the_cache(web, hub, cli, query):
    pulled = hubconv.pull(web.add("/bert.nemo" + query, NEMO))
    run = cli("publish", "nemo-bert", "org/repo", "--from", pulled.path)
    assert ("needed credentials" in run.err, "org/repo" in hub.repos) == (bool(query), not query)


def test_a_missing_source_is_said_to_be_missing_in_the_right_place(hub, cli):
    hub.add("org/repo", {"bert.nemo": NEMO})
    assert "no such revision" in cli("pull", "hf://org/repo@nope").err
    assert "No local file or folder has that name" in cli("convert", "hf-bart", "--from", "bart", "--out", "out").err
