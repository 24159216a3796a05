"""The opt-in log of what was served, in the columns that impressions have."""

import json
import logging
import socket
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from fairsid.recommend.messages import Answer, Request

logger = logging.getLogger(__name__)


class ExposureLog:
    """JSON Lines, in a file for each day and process. Add your clicks by request and item."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.writer = folder, f"{socket.gethostname()}-{uuid4().hex[:8]}"

    def record(self, served: list[tuple[Request, Answer]], contexts: set[str]) -> None:
        """contexts: the names that the model knows. Others are the caller's to log."""
        now, lines = datetime.now(UTC), []
        for request, answer in served:
            given = request.context or {}
            shared = {name: given.get(name) for name in sorted(contexts - {"position"})} | {
                "request_id": answer.request_id,
                "user_id": request.user_id,
                "timestamp": now.isoformat(timespec="milliseconds"),
                "model_version": answer.model_version,
            }
            first = int(given.get("position", request.offset + 1))
            for position, item in enumerate(answer.items, first):
                lines.append(json.dumps(shared | {"item_id": item.item_id, "position": position}))
        try:
            with (self.folder / f"{now:%F}-{self.writer}.jsonl").open("a") as file:
                file.writelines(f"{line}\n" for line in lines)
        except OSError as error:  # A full disk must not take the shop's page down.
            logger.error("The exposure log lost %d rows: %s", len(lines), error)
