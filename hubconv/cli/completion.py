"""Installs click's completion script where a shell reads it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import get_completion_class

from hubconv.errors import HubconvError, explaining_os_errors

_SHELLS = ("bash", "zsh", "fish", "powershell", "pwsh")
_THIS_SHELL = "auto"
_ZSH_START = "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }; "


def option(name: str, action: Callable[[click.Command, str], str], help: str) -> Callable[[Any], Any]:
    """An option that may name a shell, and that prints what `action` returns for it."""

    def run(context: click.Context, parameter: click.Parameter, shell: str | None) -> None:
        if not shell or context.resilient_parsing:
            return
        if (shell := _running_shell() if shell == _THIS_SHELL else shell) not in _SHELLS:
            raise click.BadParameter(f"Name one of {', '.join(_SHELLS)}.")
        try:
            click.echo(action(context.command, shell))
        except HubconvError as error:
            raise click.ClickException(str(error)) from error
        context.exit()

    return click.option(
        name,
        metavar="[SHELL]",
        is_flag=False,
        flag_value=_THIS_SHELL,
        callback=run,
        expose_value=False,
        shell_complete=lambda context, parameter, start: [shell for shell in _SHELLS if shell.startswith(start)],
        help=help,
    )


def script(program: click.Command, shell: str) -> str:
    completer = get_completion_class("powershell" if shell == "pwsh" else shell)
    assert completer
    return completer(program, {}, "hubconv", "_HUBCONV_COMPLETE").source()


@explaining_os_errors()
def install(program: click.Command, shell: str) -> str:
    """The script is saved, so that starting a shell does not start Python. A start-up file gets one line, once."""
    home = Path.home()
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    extension = "ps1" if shell in ("powershell", "pwsh") else shell
    path = settings / ("fish/completions" if shell == "fish" else "hubconv") / f"hubconv.{extension}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(script(program, shell).encode())
    if extension == "ps1":
        quoted = "'" + str(path).replace("'", "''") + "'"
        _add_line(_powershell_profile(shell), f"if (Test-Path {quoted}) {{ . {quoted} }}")
    elif shell != "fish":
        import shlex

        line = "[ ! -f {0} ] || . {0}".format(shlex.quote(str(path)))
        if shell == "zsh":
            _add_line(Path(os.environ.get("ZDOTDIR") or home, ".zshrc"), _ZSH_START + line)
        else:
            _add_line(home / ".bashrc", line)
    return f"Completion for {shell} is installed in {path}. It takes effect in a new shell."


def _running_shell() -> str:
    import shellingham  # type: ignore[import-untyped]

    try:
        return str(shellingham.detect_shell()[0])
    except shellingham.ShellDetectionFailure:
        return ""


def _powershell_profile(shell: str) -> Path:
    import subprocess

    ask = "[Console]::OutputEncoding = [Text.UTF8Encoding]::new(); $PROFILE"
    answer = subprocess.run([shell, "-NoProfile", "-Command", ask], capture_output=True, encoding="utf-8")
    if answer.returncode or not answer.stdout.strip():
        raise HubconvError(f"{shell} did not say where its profile is. Put the output of --show-completion there.")
    return Path(answer.stdout.strip())


def _add_line(path: Path, line: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = path.read_bytes() if path.exists() else b""
    encoding = "utf-16-le" if content.startswith(b"\xff\xfe") else "utf-8"  # what `>` writes in Windows PowerShell
    if line.encode(encoding) not in content:
        with path.open("ab") as file:
            file.write(f"\n{line}\n".encode(encoding))
