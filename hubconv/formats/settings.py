"""The converter's reading of a config: typed values by dotted key, with --set on top."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from hubconv.errors import HubconvError, listing, suggestion


class Settings:
    def __init__(self, overrides: Mapping[str, object], *configs: Mapping[str, Any], files: Sequence[str] = ()) -> None:
        """An earlier config wins over a later one. A null counts as absent."""
        self._overrides, self.configs = overrides, list(configs)
        self.files = list(files)  # the names of those that the configs were read from
        self._asked: set[str] = set()
        self.refusals: list[str] = []

    def get(self, key: str) -> Any:
        self._asked.add(key)
        return self._overrides[key] if key in self._overrides else self.recorded(key)

    def recorded(self, key: str) -> Any:
        """For a key that --set is not to change."""
        for config in self.configs:
            value: Any = config
            for part in key.split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
            if value is not None:
                return value
        return None

    def text(self, key: str, default: str = "") -> str:
        value = self._given(key, default)
        if not isinstance(value, str | int | float):
            raise self._wrong(key, "a word")
        return str(value)

    def switch(self, key: str, default: bool) -> bool:
        value = self._given(key, default)
        if value not in (True, False):
            raise self._wrong(key, "true or false")
        return bool(value)

    def count(self, key: str, default: int | None = None) -> int:
        value = self._given(key, default)
        if type(value) is not int or value < 1:
            raise self._wrong(key, "a positive whole number")
        return value

    def fraction(self, key: str, default: float) -> float:
        value = self._float(key, default)
        if not 0 <= value < 1:
            raise self._wrong(key, "a number from 0 up to 1")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self._float(key, default)
        if not 0 < value < math.inf:
            raise self._wrong(key, "a positive number")
        return value

    def allow(self, key: str, *values: object) -> None:
        """Note a refusal unless the setting is absent or one of these values."""
        if (value := self.get(key)) is not None and value not in values:
            choices = " or ".join(str(choice) for choice in values if choice and isinstance(choice, str))
            self.refusals.append(f"{key} is {_shown(value)}" + (f", and not {choices}" if choices else ""))

    def cited(self) -> AbstractContextManager[None]:
        """For steps that hold the config against the tensors."""
        return citing("config", [*self.files, "--set"] if self._overrides else self.files)

    def check_refusals(self, heading: str = "hubconv cannot convert this model exactly", most: int = 10) -> None:
        if self.refusals:
            raise HubconvError(listing(heading, self.refusals, most=most))

    def check_overrides(self) -> None:
        for key in self._overrides.keys() - self._asked:
            raise HubconvError(f"--set {key} would have no effect on this model.{suggestion(key, self._asked)}")

    def _float(self, key: str, default: float | None) -> float:
        try:
            return float(self._given(key, default))  # YAML takes 1e-5 for text
        except TypeError, ValueError, OverflowError:
            return math.nan

    def _given(self, key: str, default: object) -> Any:
        value = default if (found := self.get(key)) is None else found
        if value is None:
            where = f" in {' and '.join(self.files)}" if self.files else ""
            raise HubconvError(
                f"The config{where} lacks {key}. Unless it is cut off, add --set {key}=VALUE or --config FILE."
            )
        return value

    def _wrong(self, key: str, wanted: str) -> HubconvError:
        shown = f"the text {value[:80]!r}" if isinstance(value := self.get(key), str) else _shown(value)
        return HubconvError(f"The setting {key} is {shown}, and must be {wanted}.")


@contextmanager
def citing(what: str, files: Sequence[str]) -> Iterator[None]:
    """Ends an error with the files that may be to blame, which the code that raises it does not know."""
    try:
        yield
    except HubconvError as error:
        if files:
            error.args = (f"{error}\nThe {what} comes from {' and '.join(files)}.",)
        raise


def _shown(value: object) -> str:
    return str(value)[:80] if isinstance(value, str | int | float) else "set"
