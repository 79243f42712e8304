"""README.md has one marked section that hubconv writes. All else in it belongs to people, and is kept."""

import re
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from hubconv.containers import yaml_file
from hubconv.errors import HubconvError, parsing
from hubconv.formats.plan import Usage
from hubconv.progress import log

_BEGIN = "<!-- hubconv:begin {} (written by hubconv; put your own title and text above or below this section) -->"
_END = "<!-- hubconv:end -->"
_MARKER = re.compile(r"^<!-- hubconv:(begin|end) (\w{8})?.*-->[ \t]*$", re.MULTILINE)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Card:
    """What people have put into a card, by hand or through options."""

    metadata: dict[str, Any] = field(default_factory=dict)
    before: str = ""
    after: str = ""
    is_edited_inside: bool = False
    base: Card | None = None  # this card when it was last pushed, which tells its own changes from the Hub's

    @classmethod
    def parse(cls, content: bytes, usage: Usage | None) -> Card:
        """`usage` is that of the release that the card was written for, if hubconv wrote it."""
        with parsing("README.md", "a model card with YAML front matter"):
            text = content.decode("utf-8-sig").replace("\r\n", "\n")
            front = _FRONT_MATTER.match(text)
            metadata = {**(yaml_file.parse(front[1]) or {})} if front else {}
        ours = _generated(usage) if usage else {"library_name": metadata.get("library_name"), "tags": []}
        metadata["tags"] = [tag for tag in _list(metadata.get("tags")) if tag not in ours["tags"]] or None
        metadata = {key: value for key, value in metadata.items() if value not in (None, ours.get(key))}
        body = text[front.end() :] if front else text
        markers = list(_MARKER.finditer(body))
        if not markers:
            return cls(metadata, before=body.strip("\n"))
        if [marker[1] for marker in markers] != ["begin", "end"]:
            raise HubconvError("README.md must have one hubconv:begin line and then one hubconv:end line, or neither.")
        begin, end = markers
        is_edited = begin[2] != _checksum(body[begin.end() : end.start()])
        return cls(metadata, body[: begin.start()].strip("\n"), body[end.end() :].strip("\n"), is_edited)

    def over(self, earlier: Card) -> Card:
        """An earlier card, with all that this one says anew."""
        if self.is_edited_inside or earlier.is_edited_inside:
            log.warning("Edits between the card's hubconv:begin and hubconv:end do not last. Move them outside.")
        base = self.base or Card()
        changed = {key: value for key, value in self.metadata.items() if value != base.metadata.get(key)}
        metadata = self.metadata | earlier.metadata | changed
        if "tags" in metadata:
            metadata["tags"] = _union(earlier.metadata.get("tags"), changed.get("tags"))
        owner = self if "license" in changed and self.license != earlier.license else earlier
        if "license" in owner.metadata:  # a licence's name and link go with it
            metadata = {
                key: metadata[key]
                for key in metadata
                if not key.startswith("license_") or key in owner.metadata | changed
            }
        for key in sorted(changed.keys() & earlier.metadata.keys() - {"tags"}):
            if changed[key] != earlier.metadata[key]:
                log.warning("The card's %s changes from %s to %s.", key, earlier.metadata[key], changed[key])
        texts = ((earlier.before, self.before, base.before), (earlier.after, self.after, base.after))
        before, after = (_merged(*versions) for versions in texts)
        return replace(self, metadata=metadata, before=before, after=after, is_edited_inside=False)

    @property
    def license(self) -> Any:
        return self.metadata.get("license", "unknown")

    @property
    def has_title(self) -> bool:
        return bool(re.search(r"^# ", self.before, re.MULTILINE))

    def front_matter(self, usage: Usage) -> dict[str, Any]:
        tags = _union(_generated(usage)["tags"], self.metadata.get("tags"))
        return _generated(usage) | self.metadata | {"tags": tags}

    def around(self, section: str, usage: Usage) -> bytes:
        front = yaml.safe_dump(self.front_matter(usage), sort_keys=False, allow_unicode=True)
        parts = [
            f"---\n{front}---",
            self.before,
            _BEGIN.format(_checksum(section)),
            section.strip("\n"),
            _END,
            self.after,
        ]
        return ("\n\n".join(filter(None, parts)) + "\n").encode()


def _generated(usage: Usage) -> dict[str, Any]:
    tags = [*usage.tags, "hubconv"]
    return {"license": "unknown", "library_name": usage.library, "pipeline_tag": usage.task, "tags": tags}


def _checksum(section: str) -> str:
    return f"{zlib.crc32(''.join(section.split()).encode()):08x}"


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _union(first: Any, second: Any) -> list[Any]:
    return [*_list(first), *(item for item in _list(second) if item not in _list(first))]


def _merged(earlier: str, later: str, base: str) -> str:
    """The earlier text with the changes from `base` to `later`, by paragraphs. An empty text deletes nothing."""
    if not later or later == base:
        return earlier
    theirs, ours, old = (text.split("\n\n") if text else [] for text in (earlier, later, base))
    if {*theirs} <= {*ours, *old}:
        return later
    if base and base in earlier:
        return earlier.replace(base, later, 1)
    kept = [paragraph for paragraph in theirs if paragraph in ours or paragraph not in old]
    return "\n\n".join([*kept, *(paragraph for paragraph in ours if paragraph not in theirs and paragraph not in old)])
