"""What a local MLflow database has answered, kept for as long as none of its bytes changes.

MLflow takes seconds to import, which a command that only reads then never does.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairsid.files import replace_text
from fairsid.store.manifest import checksum

FOR_GOOD = "for good"


class Answers:
    def __init__(self, database: Path) -> None:
        self.database, self.file = database, database.with_name("answers.json")
        self._known: dict[str, tuple[str, Any]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(self.file.read_bytes()))

    def get(self, question: str, ask: Callable[[], Any], for_good: bool = False) -> Any:
        """ask: gives plain JSON. for_good: whether the answer holds whatever else is written."""
        state = FOR_GOOD if for_good else self._state()  # First, so that a later write shows.
        if question not in self._known or self._known[question][0] != state:
            self._known[question] = state, ask()
            with suppress(OSError):  # A full disk must not stop a reader.
                replace_text(self.file, json.dumps(self._known))
        return self._known[question][1]

    def _state(self) -> str:
        files = self.database, self.database.with_name(f"{self.database.name}-wal")
        return " ".join(checksum(file) for file in files if file.exists())
