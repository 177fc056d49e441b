"""The result of a job, and its summary for the terminal."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from tallyvec.job.findings import Findings
from tallyvec.job.metadata import InputCounts, ModelMetadata

MAX_LINES_PER_SECTION = 8


class ModelOrigin(StrEnum):
    """Where the model of a run came from."""

    NEW = "new"
    UNCHANGED = "unchanged"
    """The fit gave a model that the store already had."""
    PINNED = "pinned"


@dataclass(frozen=True)
class JobResult:
    """What a run of the set `name` in `schema` published."""

    schema: str
    name: str
    entities: int
    """The number of entities."""
    inputs: dict[str, InputCounts]
    """By input name, the counts of its rows. The only input of a set without `inputs` has an empty name."""
    model: ModelMetadata
    origin: ModelOrigin
    findings: Findings
    pinned_file: str | None = None
    """The model file, if the set is pinned to one."""

    @property
    def is_pinned(self) -> bool:
        """Whether the run applied a pinned model, and fitted none."""
        return self.origin is ModelOrigin.PINNED

    def to_json(self) -> dict[str, Any]:
        """Return the result as an object that `json.dumps` accepts."""
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "JobResult":
        """Return the result whose `to_json` gave `fields`."""
        return cls(**{**fields, "origin": ModelOrigin(fields["origin"])})

    def summary(self) -> str:
        """Return the text that `tallyvec run` prints for the set."""
        sections = {
            "entities": [f"{self.entities:,}"],
            "inputs": [f"`{name}`: {counts['rows_read']:,} rows" for name, counts in self.inputs.items() if name],
            "positions": [f"{self.model['positions']:,}"],
            "PCA": [self._describe_pca()],
            "rows left out": self._describe_excluded_rows() or ["none"],
            **self.findings,
            "model": [self._describe_model()],
            "tables": [
                f"{self.schema}.{self.name}__vectors, __embeddings, __features, __components, __loadings, __drift"
            ],
        }
        lines = [self.name]
        for heading, section_lines in sections.items():
            lines += _format_section(heading, section_lines)
        return "\n".join(lines)

    def _describe_pca(self) -> str:
        if not self.model["components"]:
            return "none"
        return f"{self.model['components']} components keep {self.model['variance_kept'] or 0:.3%} of the variance"

    def _describe_excluded_rows(self) -> list[str]:
        lines = []
        for name, counts in self.inputs.items():
            reasons = ", ".join(f"{count:,} ({reason})" for reason, count in counts["left_out"].items() if count)
            if reasons:
                lines.append(f"`{name}`: {reasons}" if name else reasons)
        return lines

    def _describe_model(self) -> str:
        origin = f"{self.origin} from {self.pinned_file}" if self.pinned_file else self.origin
        return f"version {self.model['version']} of {self.model['set']}, {origin} (id {self.model['id']})"


def _format_section(heading: str, lines: list[str]) -> list[str]:
    """Return `lines`, truncated and indented, with `heading` before the first."""
    shown_lines = lines[:MAX_LINES_PER_SECTION]
    if len(lines) > MAX_LINES_PER_SECTION:
        shown_lines.append(f"and {len(lines) - MAX_LINES_PER_SECTION} more")
    return [f"  {'' if index else heading:<14} {line}" for index, line in enumerate(shown_lines)]
