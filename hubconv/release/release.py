"""A release apart from its weights: small enough to hold, to merge with an earlier one, and to write again."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hubconv.containers.blob import Blob
from hubconv.errors import parsing
from hubconv.options import CardOptions, PushOptions
from hubconv.pull.locate import Locator
from hubconv.release import documents, sums
from hubconv.release.card import Card
from hubconv.release.documents import NotAReleaseError
from hubconv.release.licenses import stated_metadata
from hubconv.release.plot import plot
from hubconv.release.provenance import Provenance
from hubconv.verification.report import Report

README, SUMS, LICENSE = "README.md", "SHA256SUMS", "LICENSE"
PROVENANCE, REPORT, PLOT = "provenance.json", "verification.json", "verification.svg"
PAPERS = (README, SUMS, LICENSE, PROVENANCE, REPORT, PLOT)


class Place(NamedTuple):
    repo: str
    revision: str | None  # None for main

    @classmethod
    def of(cls, repo: str, options: PushOptions) -> Place:
        branch = options.get("revision", "main")
        return cls(repo, None if branch == "main" or branch.startswith("refs/") else branch)


@dataclass(frozen=True)
class Statement:
    """What the user says about a model. It changes the papers, and never the model's files."""

    card: Card
    license_text: bytes | None = None
    address: str | None = None
    template: str | None = None

    @classmethod
    def of(cls, options: CardOptions) -> Statement:
        card = Card(stated_metadata(options))
        license_text = template = None
        with Locator() as locator:
            if "license_file" in options:
                license_text = Blob.of(locator.file(options["license_file"], "--license-file").path).read()
            if "card_template" in options:
                from hubconv.release.render import check_template

                template = Blob.of(locator.file(options["card_template"], "--card-template").path).text()
                check_template(template)
        return cls(card, license_text, options.get("origin"), template)


@dataclass(frozen=True)
class Release:
    model_files: dict[str, str]  # the SHA-256 of each file of the model and its tokenizer
    provenance: Provenance
    report: Report
    card: Card = field(default_factory=Card)
    license_text: bytes | None = None
    place: Place | None = None  # where the card's example loads it from

    @classmethod
    def read(cls, where: str, content: Callable[[str], bytes | None]) -> Release:
        def required(name: str) -> bytes:
            if (found := content(name)) is None:
                raise NotAReleaseError(f"{where} is not a release of hubconv: it has no {name}.")
            return found

        provenance = documents.parse(Provenance, f"{where}/{PROVENANCE}", required(PROVENANCE))
        report = documents.parse(Report, f"{where}/{REPORT}", required(REPORT))
        with parsing(f"{where}/{SUMS}", "a list of hashes", NotAReleaseError):
            digests = sums.parse(required(SUMS))
        return cls(
            {name: digest for name, digest in digests.items() if name not in PAPERS},
            provenance,
            report,
            Card.parse(content(README) or b"", provenance.usage),
            content(LICENSE) if LICENSE in digests else None,
        )

    @property
    def is_proven(self) -> bool:
        return self.report.passed is True and self.report.files == self.model_files

    @property
    def statement(self) -> Statement:
        return Statement(self.card, self.license_text, self.provenance.address, self.provenance.card_template)

    def amended(self, statement: Statement) -> Release:
        """With all that the statement says, and as it was in all else."""
        card = statement.card.over(self.card)
        provenance = replace(
            self.provenance,
            address=statement.address or self.provenance.address,
            card_template=statement.template or self.provenance.card_template,
        )
        texts = ((statement.card, statement.license_text), (self.card, self.license_text))
        license_text = next((text for owner, text in texts if text and owner.license == card.license), None)
        return replace(self, provenance=provenance, card=card, license_text=license_text)

    def succeeding(self, earlier: Release) -> Release:
        """This release in the place of an earlier one, with all that was said of that and still holds."""
        is_same_source = self.provenance.checkpoint_hashes == earlier.provenance.checkpoint_hashes
        provenance = replace(
            self.provenance,
            address=earlier.provenance.address if is_same_source else None,
            card_template=earlier.provenance.card_template,
        )
        inherited = replace(self, provenance=provenance, card=earlier.card, license_text=earlier.license_text)
        return inherited.amended(self.statement)

    def papers(self) -> dict[str, bytes]:
        """Every file but the model's, with SHA256SUMS last."""
        from hubconv.release.render import render

        papers = {
            PROVENANCE: documents.dump(self.provenance),
            REPORT: documents.dump(self.report),
            PLOT: plot(self.report),
        }
        if self.license_text is not None:
            papers[LICENSE] = self.license_text
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in papers.items()}
        section = render(
            self.provenance.card_template,
            repo=self.place and self.place.repo,
            revision=self.place and self.place.revision,
            has_title=self.card.has_title,
            metadata=self.card.front_matter(self.provenance.usage),
            provenance=self.provenance,
            report=self.report,
            files=dict(sorted(self.model_files.items())),
            has_license_file=self.license_text is not None,
        )
        readme = self.card.around(section, self.provenance.usage)
        return papers | {README: readme, SUMS: sums.dump(digests | self.model_files)}
