"""Publishing, with the real client against the Hub on loopback."""

import json
import os
import shutil
from pathlib import Path

import pytest
import transformers
from huggingface_hub import ModelCard, snapshot_download

import hubconv
from hubconv import steps
from support.corpus import HEADS, NAMED
from support.hub import READER, Refusal
from support.hub_client import assert_whole
from support.project import examples

FOREIGN = {
    "pytorch_model.bin": b"old",
    "config.json": b"{}",
    "vocab.txt": b"a",
    "original.nemo": b"x",
    "notes.md": b"y",
}


def publish(case=HEADS, repo="org/repo", **options):
    return hubconv.publish("nemo-bert", repo, source=case.source, **case.assets, **options).pushed


@pytest.fixture
def no_conversion(monkeypatch):
    return lambda: monkeypatch.setattr(steps, "build", lambda *arguments: pytest.fail("it converted"))


def test_the_bare_command_makes_one_commit_that_loads_and_again_makes_none(cli, hub, capsys):
    shutil.copy(HEADS.source, "bert.nemo")
    run = cli("publish", "nemo-bert", "org/repo")
    assert run.status == 0
    assert "licence is unknown" in run.err
    repo = hub.repos["org/repo"]
    assert len(repo.commits) == 2
    assert_whole(repo.files)
    assert len(transformers.pipeline("fill-mask", "org/repo")("The baker [MASK] her shop.")) == 5
    exec(examples(repo.files["README.md"].decode(), "python")[0], {})
    hub.requests.clear()
    assert "No commit was made" in cli("publish", "nemo-bert", "org/repo").out
    assert {method for method, _ in hub.requests} <= {"GET", "HEAD"}
    assert [path.name for path in Path().iterdir()] == ["bert.nemo"]
    assert not list(Path(os.environ["HUBCONV_CACHE"]).rglob("*.safetensors"))


def test_a_download_verifies(hub):
    hub.add("org/repo", {"LICENSE": b"Theirs."})
    publish()
    assert hubconv.verify(snapshot_download("org/repo", local_dir="download"), source=HEADS.source).passed


def test_push_sends_the_folder_and_names_the_repository_in_the_card(release, hub):
    hubconv.push(release, "org/repo", commit_message="First")
    repo = hub.repos["org/repo"]
    assert {name: (release / name).read_bytes() == repo.files[name] for name in repo.files if name[0] != "."} == {
        path.name: path.name != "README.md" for path in release.iterdir()
    }
    assert b'name = "org/repo"' in repo.files["README.md"]
    assert repo.commits[-1].title == "First"
    assert not publish().added


def test_an_equal_release_leaves_the_published_report_and_peoples_edits(hub):
    publish(license="mit")
    repo = hub.repos["org/repo"]
    repo.edit({"README.md": repo.files["README.md"].replace(b"## Usage", b"## Use").replace(b"mit", b"mit  # sic", 1)})
    assert not publish(reference=HEADS.expected).added
    assert len(repo.commits) == 3


def test_new_metadata_commits_only_the_papers(hub):
    publish()
    repo = hub.repos["org/repo"]
    report = repo.files["verification.json"]
    hub.requests.clear()
    hub.objects.clear()
    assert publish(license="mit", reference=HEADS.expected).added == ["README.md"]
    assert publish(origin="https://example.org/a").added == ["README.md", "SHA256SUMS", "provenance.json"]
    assert (hub.uploads, repo.files["verification.json"]) == ([], report)
    assert ModelCard(repo.files["README.md"].decode()).data.license == "mit"
    assert_whole(repo.files)


def test_a_new_release_deletes_only_the_previous_ones_files_and_keeps_peoples_text(hub):
    publish(max_shard_size="100kB")
    repo = hub.repos["org/repo"]
    card = repo.files["README.md"].replace(b"license: unknown", b"license: mit\ndatasets: [books]") + b"\nCite us.\n"
    repo.edit({"README.md": card, "paper.pdf": b"%PDF", "onnx/model.onnx": b"x"})
    pushed = publish(NAMED)
    assert pushed.deleted == [*(f"model-0000{n}-of-00002.safetensors" for n in (1, 2)), "model.safetensors.index.json"]
    assert {"paper.pdf", "onnx/model.onnx", ".gitattributes"} < repo.files.keys()
    card = ModelCard(repo.files["README.md"].decode())
    assert (card.data.license, card.data.datasets, card.data.pipeline_tag) == ("mit", ["books"], "feature-extraction")
    assert card.text.endswith("\nCite us.\n")
    assert_whole(repo.files)


def test_text_from_the_folder_and_from_the_hub_are_both_kept_once(release, hub):
    repo = hub.add("org/repo", {"README.md": b"---\nlicense: mit\n---\nFrom the Hub.\n"})
    with (release / "README.md").open("a") as card:
        card.write("\nFrom the folder.\n")
    assert hubconv.push(release, "org/repo").pushed.license == "mit"
    assert not hubconv.push(release, "org/repo").pushed.added
    assert [repo.files["README.md"].count(text) for text in (b"From the Hub.", b"From the folder.")] == [1, 1]


def test_a_folder_pushes_its_own_changes_and_reverts_none_made_on_the_hub(release, hub):
    def published():
        return ModelCard(repo.files["README.md"].decode())

    hubconv.card(release, license="mit", language="en")
    readme = release / "README.md"
    readme.write_bytes(readme.read_bytes() + b"\n## Limits\n\nA tpyo.\n\n## Other\n\nMore.\n")
    hubconv.push(release, "org/repo")
    repo = hub.repos["org/repo"]
    repo.edit({"README.md": repo.files["README.md"].replace(b"license: mit", b"license: cc0-1.0") + b"\nTheirs.\n"})
    assert not hubconv.push(release, "org/repo").pushed.added
    readme.write_bytes(readme.read_bytes().replace(b"tpyo", b"typo"))
    assert publish(out=release, language="de").license == "cc0-1.0"
    assert published().text.endswith("-->\n\n## Limits\n\nA typo.\n\n## Other\n\nMore.\n\nTheirs.\n")
    assert published().data.language == ["de"]
    assert publish(out=release, license="mit").license == "mit"


def test_the_origin_stays_for_as_long_as_the_source_does(hub):
    publish(origin="https://example.org/a")
    publish(dtype="float16")
    assert b"example.org" in hub.repos["org/repo"].files["README.md"]
    publish(NAMED)
    assert b"example.org" not in hub.repos["org/repo"].files["README.md"]


def test_a_deleted_file_is_put_back(hub):
    publish()
    hub.repos["org/repo"].edit({"tokenizer.json": None})
    assert publish().added == ["tokenizer.json"]


def test_another_model_needs_replace_which_removes_what_would_be_loaded(hub):
    repo = hub.add("org/repo", FOREIGN)
    assert publish(replace=True).deleted == ["pytorch_model.bin", "vocab.txt"]
    assert (repo.files["original.nemo"], repo.files["notes.md"]) == (b"x", b"y")
    assert not publish().added


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "pytorch_model.bin"])
def test_a_model_changed_by_hand_is_not_overwritten(name, hub, no_conversion):
    publish()
    hub.repos["org/repo"].edit({name: b"fine-tuned"})
    no_conversion()
    with pytest.raises(hubconv.HubconvError, match=name):
        publish()


def test_a_pull_request_leaves_main_alone_and_is_opened_once(hub):
    repo = hub.add("other/repo", FOREIGN)
    for _ in range(2):
        assert publish(repo="other/repo", create_pr=True, token=READER).pull_request.endswith("/discussions/1")
    assert publish(repo="other/repo", create_pr=True, token=READER, license="mit").added == ["README.md"]
    assert list(repo.pulls) == ["refs/pr/1"]
    assert repo.files["pytorch_model.bin"] == b"old"
    assert "pytorch_model.bin" not in repo.pulls["refs/pr/1"].files
    assert_whole(repo.pulls["refs/pr/1"].files)


def test_an_equal_release_opens_no_pull_request(hub):
    publish()
    assert publish(create_pr=True).pull_request is None
    assert not hub.repos["org/repo"].pulls


def test_a_missing_branch_starts_from_the_first_commit(hub):
    repo = hub.add("org/repo", FOREIGN)
    publish(revision="steps/1000")
    assert repo.branches["steps/1000"].parent is repo.commits[0]
    assert "model.safetensors" not in repo.files
    exec(examples(repo.at("steps/1000").files["README.md"].decode(), "python")[0], {})
    assert not publish(revision="steps/1000").added


def test_a_tag_is_made_once_and_never_moved(hub, no_conversion):
    first = publish(tag="v1")
    assert publish(tag="v1").commit == first.commit
    assert publish(tag="v1", license="mit").tagged_commit == first.commit
    no_conversion()
    with pytest.raises(hubconv.HubconvError, match="never moved"):
        publish(NAMED, tag="v1")
    assert hub.repos["org/repo"].tags["v1"].id == first.commit


def test_private_creates_a_private_repository(hub):
    publish(private=True)
    assert hub.repos["org/repo"].private


@pytest.mark.parametrize(
    ("repo", "options", "cause"),
    [
        ("org/empty", {"private": True}, "is public"),
        ("org/empty", {"token": READER}, "write access"),
        ("org/empty", {"token": "hf_wrong"}, "401"),
        ("org/new", {"token": READER}, "can only read"),
        ("stranger/new", {}, "under stranger"),
        ("org/taken", {}, "--replace"),
    ],
)
def test_what_can_refuse_a_push_does_so_before_the_conversion(repo, options, cause, hub, no_conversion):
    hub.add("org/empty")
    hub.add("org/taken", FOREIGN)
    no_conversion()
    with pytest.raises(hubconv.HubconvError, match=cause):
        publish(repo=repo, **options)
    assert {method for method, _ in hub.requests} <= {"GET", "HEAD"}


def test_a_dry_run_needs_no_token_sends_nothing_and_its_folder_is_used_later(cli, hub, monkeypatch, no_conversion):
    with monkeypatch.context() as patch:
        patch.delenv("HF_TOKEN")
        assert "needs a token" in cli("publish", "nemo-bert", "org/repo", "--from", HEADS.source).err
        run = cli("publish", "nemo-bert", "org/repo", "--from", HEADS.source, "--dry-run", "--json", "--license", "mit")
    result = json.loads(run.out)
    assert not hub.requests
    assert result["files"] == {path.name: path.stat().st_size for path in Path(result["folder"]).iterdir()}
    no_conversion()
    assert publish().license == "unknown"


def test_a_kept_folder_is_not_used_for_another_source(hub):
    publish(dry_run=True)
    publish(NAMED)
    assert b"BertModel" in hub.repos["org/repo"].files["config.json"]


def test_after_a_failed_push_the_second_try_only_commits(hub, no_conversion):
    def refuse(files):
        raise Refusal(403, "Not today")

    hub.before_commit = refuse
    with pytest.raises(hubconv.HubconvError, match="Not today"):
        publish()
    hub.before_commit = lambda files: None
    no_conversion()
    publish()
    assert (len(hub.uploads), len(hub.repos["org/repo"].commits)) == (1, 2)


def test_a_file_that_the_repository_ignores_stops_the_commit(hub):
    repo = hub.add("org/repo", {".gitignore": b"*.safetensors"})
    with pytest.raises(hubconv.HubconvError, match="excludes model"):
        publish()
    assert len(repo.commits) == 2


def test_a_licence_that_the_hub_rejects_creates_no_repository(cli, hub, no_conversion):
    no_conversion()
    run = cli("publish", "nemo-bert", "org/repo", "--from", HEADS.source, "--license", "apache2")
    assert (run.status, hub.repos) == (1, {})
    assert "Did you mean apache-2.0?" in run.err


@pytest.mark.parametrize("name", ["config.json", "pytorch_model.bin"])
def test_a_folder_changed_after_verification_is_refused(name, release, hub):
    (release / name).write_text("{}")
    with pytest.raises(hubconv.HubconvError, match=name):
        hubconv.push(release, "org/repo")
    assert not hub.repos
