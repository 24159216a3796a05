"""The log of what was served, in the columns that impressions have."""

import json
import logging
import socket
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from fairsid.files import flush
from fairsid.id_index import as_read
from fairsid.live.erased import Erased
from fairsid.live.store import EventStore
from fairsid.recommend.messages import List, Request, SimilarRequest

logger = logging.getLogger(__name__)


class ExposureLog:
    """JSON Lines, in a file for each day and process."""

    def __init__(
        self, folder: Path, experiment: str | None = None, events: EventStore | None = None
    ) -> None:
        """events: it knows who was erased."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.writer = folder, f"{socket.gethostname()}-{uuid4().hex[:8]}"
        self.experiment, self.events = experiment, events

    def record(
        self,
        served: Iterable[tuple[Request | SimilarRequest, List[Any]]],
        contexts: set[str],
        endpoint: str,
    ) -> None:
        """contexts: the names that the model knows. Others are the caller's to log."""
        now, lines = datetime.now(UTC), []
        erased = self.events.erased if self.events else Erased()
        for request, answer in served:
            ids = [as_read(given or "") or None for given in (request.user_id, request.session_id)]
            if any(given in erased for given in ids if given):
                continue
            page = request if isinstance(request, Request) else Request()
            given = page.context or {}
            shared = {name: given.get(name) for name in sorted(contexts - {"position"})} | {
                "request_id": answer.request_id,
                "user_id": ids[0],
                "session_id": ids[1],
                "timestamp": now.isoformat(timespec="milliseconds"),
                "model_version": answer.model_version,
                "endpoint": endpoint,
                "row": page.row,
                "basket": bool(page.basket),
                "experiment": self.experiment,
                "arm": answer.arm,
            }
            start, first = json.dumps(shared)[:-1], int(given.get("position", page.offset + 1))
            listed = [(item.item_id, n) for n, item in enumerate(answer.items, first)]
            # In a test, an empty list has a line too, or its user would be missing from the arm.
            for item_id, position in listed or [(None, first)] * bool(answer.arm):
                lines.append(f'{start}, "item_id": {json.dumps(item_id)}, "position": {position}}}')
        try:
            with (self.folder / f"{now:%F}-{self.writer}.jsonl").open("a") as file:
                file.writelines(f"{line}\n" for line in lines)
        except OSError as error:  # A full disk must not take the shop's page down.
            logger.error("The exposure log lost %d rows: %s", len(lines), error)


def blank_out(files: Iterable[Path], erased: Erased) -> None:
    """Their lines become spaces, in place, since a service may be adding others."""
    is_erased = cache(erased.__contains__)
    for path in files:
        with path.open("rb") as lines, path.open("r+b") as file:
            end = 0
            for line in lines:
                start, end = end, end + len(line)
                with suppress(ValueError):  # It is blank, or a crash cut it short.
                    row = json.loads(line)
                    if any(is_erased(row.get(name) or "") for name in ("user_id", "session_id")):
                        file.seek(start)
                        file.write(b" " * len(line.rstrip(b"\n")))
        flush(path)
