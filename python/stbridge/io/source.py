"""One input with its options, which is what each format's reader receives."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Source:
    path: Path
    sample: str
    bin_size: int | None
    all_spots: bool
    coordinates: Path | None
    table: str | None
    backed: bool
    notes: list[str] = field(default_factory=list)

    def add_note(self, message: str) -> None:
        """Record a default that was selected or data that was dropped."""
        self.notes.append(f"{self.sample}: {message}")
