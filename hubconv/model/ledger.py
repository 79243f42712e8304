"""The account of a source's tensors: each is used, dropped for a stated reason, or a copy of another."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from hubconv.containers.tensor import Array, Tensor, is_finite
from hubconv.errors import HubconvError, listing

_TRAINED_DTYPES = ("float64", "float32", "float16", "bfloat16")
_LAYER, _NUMBER = re.compile(r"layers?[._/]\d"), re.compile(r"\d+")


@dataclass(frozen=True)
class Dropped:
    name: str
    reason: str


class Copy(NamedTuple):
    """Two tensors that the format says are equal. Only one is converted, and verification compares them."""

    description: str
    one: Tensor
    other: Tensor


class Ledger:
    def __init__(self) -> None:
        self._unused: dict[str, Tensor] = {}
        self.used: list[str] = []
        self.names: dict[str, str] = {}  # by slot, the tensor that fills it
        self.dropped: list[Dropped] = []
        self.copies: list[Copy] = []

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._unused))

    def __contains__(self, name: str) -> bool:
        return name in self._unused

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._unused:
            reason = next((item.reason for item in self.dropped if item.name == name), None)
            raise HubconvError(f"The model needs {name}, which {f'is {reason}' if reason else 'the checkpoint lacks'}.")
        return self._unused[name]

    def add(self, name: str, tensor: Tensor) -> None:
        """Enter a tensor. A second one of the same name is a copy."""
        if name in self._unused:
            self.copies.append(Copy(f"the copies of {name}", self._unused[name], tensor))
        else:
            self._unused[name] = tensor

    def take(self, name: str) -> Tensor:
        tensor = self[name]
        if tensor.dtype not in _TRAINED_DTYPES:
            raise HubconvError(f"{name} holds {tensor.dtype} values. hubconv does not read quantised weights.")
        del self._unused[name]
        self.used.append(name)
        return finite(tensor, f"{name} holds NaN or infinite values: the checkpoint is damaged, or training diverged.")

    def drop(self, name: str, reason: str) -> None:
        self._unused.pop(name, None)
        self.dropped.append(Dropped(name, reason))

    def drop_copy(self, name: str, of: str, reason: str = "") -> None:
        if name in self:
            self.copies.append(Copy(f"{name} and {of}", self[name], self[of]))
            self.drop(name, reason or f"a copy of {of}")

    def keep_rows(self, name: str, count: int, reason: str) -> None:
        if name in self and self[name].shape[:1] > (count,):
            self._unused[name] = self[name][:count]
            self.dropped.append(Dropped(f"{name}[{count}:]", reason))

    def drop_matching(self, patterns: Sequence[str]) -> None:
        """Apply --drop. A pattern matches a whole name, or the module that a tensor is in."""
        names = list(self)
        for pattern in patterns:
            matches = [name for name in names if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}[./]*")]
            if not matches:
                raise HubconvError(f"--drop {shlex.quote(pattern)} matches no tensor of the checkpoint.")
            for name in filter(self.__contains__, matches):
                self.drop(name, f"left out with --drop {shlex.quote(pattern)}")

    def close(self) -> None:
        """Refuse to lose a tensor that nobody has accounted for."""
        kinds = {_NUMBER.sub("", name) for name in self.used}
        if further := [name for name in self if _LAYER.search(name) and _NUMBER.sub("", name) in kinds]:
            raise HubconvError(
                listing("The config has fewer layers than the checkpoint, which also holds", further, most=3)
            )
        if inner := [name for name in self if _LAYER.search(name) and name.startswith(self._stacks())]:
            heading = "The config describes layers without these tensors, which the checkpoint holds"
            raise HubconvError(listing(heading, inner, "Correct the config, or state the setting with --set.", most=4))
        if self._unused:
            options = " ".join(f"--drop {shlex.quote(pattern)}" for pattern in self._patterns_for_unused())
            advice = f"If they are a head that you can do without, convert the rest with {options}"
            raise HubconvError(listing("The converted model would have no place for these tensors", list(self), advice))

    def _stacks(self) -> tuple[str, ...]:
        """What the names of the model's layers start with."""
        return tuple({name[: match.end() - 1] for name in self.used if (match := _LAYER.search(name))})

    def _patterns_for_unused(self) -> list[str]:
        def parents(name: str) -> list[str]:
            return [name[: at + 1] for at, character in enumerate(name) if character in "./"]

        modules = {parent for name in self.used for parent in parents(name)}

        def widest(name: str) -> str:
            return next((f"{parent}*" for parent in parents(name) if parent not in modules), name)

        return sorted(set(map(widest, self)))[:5]


def finite(tensor: Tensor, complaint: str) -> Tensor:
    """The same tensor, looked over whenever it is loaded, while its bytes are at hand."""

    def checked(array: Array) -> Array:
        if not is_finite(array, tensor.dtype):
            raise HubconvError(complaint)
        return array

    return tensor.mapped(checked)
