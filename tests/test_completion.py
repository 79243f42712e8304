"""Tab completion, installed into an empty home and used in the real shells."""

import os
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hubconv.formats.recipes import RECIPES, TARGETS

OFFERS = {
    "hubconv pu": ["publish", "pull", "push"],
    "hubconv convert tf": [recipe for recipe in RECIPES if recipe.startswith("tf")],
    "hubconv publish fairseq org/repo --license-": ["--license-file", "--license-name"],
    "hubconv convert auto --to ": list(TARGETS),
    "hubconv convert auto --dtype f": ["float16", "float32"],
    "hubconv cache --only ": ["cards", "downloads", "releases"],
    "hubconv convert auto --from bert-": ["bert-a.nemo", "bert-b.nemo"],
    "hubconv inspect bert-": ["bert-a.nemo", "bert-b.nemo"],
}
TYPED = {
    "conv\tfair\t--dty\tb\t--to gl\t": "convert fairseq --dtype bfloat16 --to gluonnlp",
    "publish tfhub-a\torg/repo --from bert-a\t--dry\t": "publish tfhub-albert org/repo --from bert-a.nemo --dry-run",
    "inspect bert-b\t": "inspect bert-b.nemo",
}


def needing(shell):
    is_missing = pytest.mark.skipif(not shutil.which(shell), reason=f"needs {shell}")
    return pytest.param(
        shell, marks=[is_missing, pytest.mark.posix("Windows' profile would not be in the test's home")]
    )


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "it's home").mkdir()
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "ZDOTDIR"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    for name in ("bert-a.nemo", "bert-b.nemo"):
        Path(name).touch()
    return folder


def typed_into(shell, keys):
    """The arguments that the shell makes of these keys, in a terminal."""
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "dumb"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def until(pattern):
        shown = ""
        while not (match := re.search(pattern, shown, re.DOTALL)):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096).decode(errors="replace")
        return match

    with subprocess.Popen([shell, "-i"], env=environment, start_new_session=True, **streams) as process:
        try:
            os.write(ours, b"hubconv() { printf '<%s>' \"$*\"; }; PS1=rea''dy\n")
            for line in keys:
                until("ready")
                os.write(ours, f"hubconv {line}\n".encode())
                yield until(r"<([a-z][^<>]*)>")[1]
                os.write(ours, b"PS1=rea''dy\n")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize("shell", [needing("bash"), needing("zsh")])
def test_tab_completes_commands_recipes_options_targets_and_files(shell):
    subprocess.run([shell, "-c", "hubconv --install-completion; true"], check=True)  # it finds out which shell it is in
    assert list(typed_into(shell, TYPED)) == list(TYPED.values())


@pytest.mark.parametrize("shell", [needing("fish"), needing("pwsh")])
def test_the_shell_lists_its_offers(shell, cli):
    ask = {
        "fish": "echo (complete -C '{}' | cut -f1)",
        "pwsh": "$line = '{}'; (TabExpansion2 $line $line.Length).CompletionMatches.ListItemText -join ' '",
    }[shell]
    assert cli("--install-completion", shell).status == 0
    shown = subprocess.check_output([shell, "-c", "\n".join(map(ask.format, OFFERS))], text=True)
    assert [sorted(line.split()) for line in shown.splitlines()] == [sorted(words) for words in OFFERS.values()]


def test_installing_twice_adds_one_line_and_keeps_the_rest(home, cli):
    (home / ".bashrc").write_bytes(b"# caf\xe9")
    assert [cli("--install-completion", "bash").status for _ in range(2)] == [0, 0]
    first, added = (home / ".bashrc").read_bytes().splitlines()
    assert first == b"# caf\xe9"
    assert b"hubconv.bash" in added
    assert cli("--show-completion", "bash").out.strip() == (home / ".config/hubconv/hubconv.bash").read_text().strip()


def test_another_shell_or_an_unwritable_home_gets_a_message(home, cli):
    run = cli("--install-completion", "tcsh")
    assert run.status == 2
    assert "bash, zsh, fish" in run.err
    (home / ".config").touch()
    run = cli("--install-completion", "fish")
    assert run.status == 1
    assert ".config" in run.err
