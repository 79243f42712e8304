"""LFS, Xet and Xet V2; trusted publishing; and what a push keeps to itself."""

import logging
import math
import threading
import traceback

import pytest
from huggingface_hub import HfApi, constants, get_session
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import _auth

import hubconv
from hubconv import steps
from hubconv.formats.worker import worker_for
from support.corpus import HEADS
from support.hub import FAULTS, WRITER, Refusal
from support.hub_api import ID_REQUEST_TOKEN, ID_TOKEN
from support.hub_client import assert_whole, short_waits, transfer  # noqa: F401
from support.hub_storage import SIGNATURE, XET_TOKEN

pytestmark = pytest.mark.usefixtures("short_waits")
only_xet = pytest.mark.parametrize("transfer", ["xet"], indirect=True)
either_transfer = pytest.mark.usefixtures("transfer")


def push(release, **options):
    return hubconv.push(release, "org/repo", **options).pushed


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return HEADS.convert(tmp_path_factory.mktemp("sharded"), max_shard_size="100kB").folder


@pytest.fixture
def publisher(hub, monkeypatch):
    """A job on GitHub Actions that has no secret."""
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr(_auth, "_OIDC_TOKEN_CACHE", None)
    monkeypatch.setenv("HF_OIDC_RESOURCE", "org/repo")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{hub.url}/actions/id-token")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", ID_REQUEST_TOKEN)
    return hub.add("org/repo", private=True)


@only_xet
@either_transfer
@pytest.mark.parametrize("storage", [{}, {"xet_v2": True}, {"xet_v2": True, "git_hash": "sha256"}], ids=str)
def test_xet_pushes_once_and_sees_weights_changed_by_hand(storage, release, hub):
    repo = hub.add("org/repo", **storage)
    push(release)
    assert_whole(repo.files)
    repo.edit({"notes.md": b"x"})
    assert not push(release).added
    assert [path[:9] for path in hub.uploads] == ["/v1/xorbs"]
    repo.edit({"model.safetensors": repo.files["model.safetensors"][::-1]})
    repo.edit({"notes.md": b"y"})
    with pytest.raises(hubconv.HubconvError, match=r"changed since:\n  - model\.safetensors"):
        push(release)
    assert push(release, replace=True).added == ["model.safetensors"]
    assert not push(release).added


def test_xet_v2_without_xet_names_the_variable(release, hub):
    hub.add("org/repo", xet_v2=True)
    with pytest.raises(hubconv.HubconvError, match="HF_HUB_DISABLE_XET"):
        push(release)


@only_xet
@either_transfer
@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
@pytest.mark.parametrize("storage", [{}, {"xet_v2": True, "git_hash": "sha256"}], ids=str)
def test_a_file_that_the_hub_stored_wrongly_is_reported(name, storage, release, hub, cli):
    hub.add("org/repo", **storage)
    hub.before_commit = lambda files: files.update({name: files[name][::-1]})
    run = cli("push", release, "org/repo", "--tag", "v1")
    assert (run.status, hub.repos["org/repo"].tags) == (1, {})
    assert f"{name} is missing or differs" in run.err


@either_transfer
def test_a_second_try_uploads_only_what_is_missing(sharded, hub):
    hub.fail("500", "PUT|/xorbs/", skip=1, times=math.inf)
    with pytest.raises(hubconv.HubconvError, match="Nothing was committed"):
        push(sharded)
    arrived = hub.uploads[0]
    hub.faults.clear()
    hub.requests.clear()
    push(sharded)
    assert arrived not in hub.uploads
    assert len(hub.uploads) == len(list(sharded.glob("*.safetensors"))) - 1
    assert_whole(hub.repos["org/repo"].files)


def test_only_the_part_that_failed_is_sent_again(release, hub):
    hub.part_size = 50_000
    hub.fail("drop before", r"PUT .*/2$")
    push(release)
    assert [path[-1] for path in hub.uploads][:4] == ["1", "2", "2", "3"]
    assert_whole(hub.repos["org/repo"].files)


@either_transfer
def test_a_refused_upload_is_not_tried_again(release, hub):
    hub.fail("403", "PUT|/xorbs/", times=math.inf)
    with pytest.raises(hubconv.HubconvError, match="403"):
        push(release)
    assert len(hub.uploads) == 1


@either_transfer
def test_a_trusted_publisher_needs_no_secret_and_may_outlast_its_token(publisher, release, hub):
    def expire(method, path):
        if hub.uploads == [path]:
            hub.issued.update(dict.fromkeys(hub.issued))

    hub.token_life, hub.before_request = 1, expire
    publisher.private = False
    push(release, tag="v1")
    assert_whole(publisher.tags["v1"].files)
    assert len(publisher.commits) == 2
    assert None in hub.issued.values()
    assert not [path for _, path in hub.requests if "whoami" in path or "create" in path]


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("request_", ["/id-token", "/oauth/token"])
def test_the_exchange_of_tokens_survives_a_fault(kind, request_, publisher, release, hub, monkeypatch):
    monkeypatch.setenv("HUBCONV_TIMEOUT", "0.3")
    fault = hub.fail(kind, request_)
    push(release)
    assert (fault.hits, len(publisher.commits)) == (1, 2)


@pytest.mark.parametrize(
    ("repo", "variables", "cause"),
    [
        ("org/new", {}, "cannot create one"),
        ("org/other", {}, "write access.*HF_OIDC_RESOURCE"),
        ("org/repo", {"HF_OIDC_ID_TOKEN": "of-another-job"}, "invalid_grant.*trusted publishers"),
        ("org/repo", {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": ""}, "id-token: write"),
    ],
)
def test_a_publisher_that_cannot_push_is_told_before_converting(repo, variables, cause, publisher, hub, monkeypatch):
    hub.add("org/other")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(steps, "build", lambda *arguments: pytest.fail("it converted"))
    with pytest.raises(hubconv.HubconvError, match=cause):
        hubconv.publish("nemo-bert", repo, source=HEADS.source)
    assert ("GET", "/api/whoami-v2") not in hub.requests


@either_transfer
@pytest.mark.parametrize("kind", ["403", "500", "drop before"])
def test_no_secret_reaches_a_log_or_an_exception(kind, publisher, release, hub, caplog, capfd, monkeypatch):
    monkeypatch.setattr(constants, "HF_DEBUG", True)
    for name in ("huggingface_hub", None):
        caplog.set_level(logging.DEBUG, name)
    hub.fail(kind, "PUT|/xorbs/", times=math.inf)
    with pytest.raises(hubconv.HubconvError) as failure:
        push(release)
    assert failure.value.__context__ is failure.value.__cause__.__context__ is None
    said = "".join([*traceback.format_exception(failure.value), caplog.text, *capfd.readouterr()])
    assert "/oauth/token" in said
    assert not [secret for secret in (SIGNATURE, XET_TOKEN, ID_TOKEN, ID_REQUEST_TOKEN, *hub.issued) if secret in said]


def test_a_token_that_the_hub_repeats_is_hidden(release, hub, cli, monkeypatch):
    def refuse(files):
        raise Refusal(401, f"{WRITER} has expired")

    monkeypatch.setenv("HF_DEBUG", "1")
    hub.before_commit = refuse
    run = cli("push", release, "org/repo")
    assert "[hidden] has expired" in run.err
    assert WRITER not in run.err


def test_the_programs_own_client_is_kept_and_its_other_threads_are_not_affected(release, hub):
    def ask():
        with pytest.raises(HfHubHTTPError) as failure:
            HfApi().repo_info("org/theirs")
        statuses.append(failure.value.response.status_code)

    def meanwhile(method, path):
        if method == "PUT":
            hub.lock.release()
            (thread := threading.Thread(target=ask)).start()
            thread.join()
            hub.lock.acquire()

    statuses, client, factory = [], get_session(), logging.getLogRecordFactory()
    before, hub.before_request = dict(vars(client)), meanwhile
    fault = hub.fail("500", "theirs", times=math.inf)
    push(release)
    ask()
    assert (statuses, fault.hits) == ([500, 500], 2)
    assert (get_session(), vars(client).keys(), logging.getLogRecordFactory()) == (client, before.keys(), factory)


@pytest.mark.parametrize("value", ["soon", "0", "inf"])
def test_a_bad_timeout_is_named(value, release, cli, monkeypatch):
    monkeypatch.setenv("HUBCONV_TIMEOUT", value)
    run = cli("push", release, "org/repo")
    assert (run.status, "HUBCONV_TIMEOUT" in run.err) == (2, True)


@pytest.mark.parametrize(("limit", "is_kept"), [(2**29, True), (1000, False)])
def test_a_long_upload_leaves_no_worker_waiting(hub, release, monkeypatch, limit, is_kept):
    monkeypatch.setattr(steps, "_LONG_UPLOAD", limit)
    with worker_for("lightseq.run") as worker:
        assert worker.is_alive
    assert push(release).commit and worker.is_alive == is_kept
