"""Named rows: a page's fields, kept in params.yaml, so that a site sends only the row's name."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from fairsid.errors import InputError
from fairsid.recommend.fields import Label, Message, parse
from fairsid.recommend.messages import ListRequest, Row

MAX_ROWS = 200
ROWS_FILE = "rows.json"  # Where there is no params.yaml: in a saved model, a Bento or a location.
NamedRows = Annotated[dict[Label, Row], Field(max_length=MAX_ROWS)]


class _Section(Message):
    rows: NamedRows | None = None


@dataclass(frozen=True)
class Rows:
    named: dict[str, Row] = field(default_factory=dict)
    problem: str | None = None  # Why they could not be read. Only a request for one then fails.

    @classmethod
    def parse(cls, text: str) -> Self:
        """text: from `stored_rows`."""
        return cls(parse(_Section, _values(text) or {}).rows or {})

    @classmethod
    def load(cls, root: Path) -> Self:
        try:
            return cls.parse(stored_rows(root))
        except InputError as error:
            return cls(problem=str(error))

    @property
    def fields(self) -> dict[str, dict[str, Any]]:
        return {name: row.model_dump(exclude_unset=True) for name, row in self.named.items()}

    def as_json(self) -> str:
        return json.dumps({"rows": self.fields}, indent=2)

    def apply[RequestT: ListRequest](self, request: RequestT) -> RequestT:
        """The request's own fields stand. Its filters, caps and boosts add to the row's."""
        if request.row is None:
            return request
        if request.row not in self.named:
            known = f"There are {', '.join(self.named)}." if self.named else "It names none."
            raise InputError(
                self.problem or f'row: `rows` in params.yaml has no "{request.row}". {known}'
            )
        row = self.named[request.row]
        fields = {name: getattr(row, name) for name in row.model_fields_set}
        for name in request.given or ():
            own, stored = getattr(request, name), fields.get(name)
            if own is not None and name != "row":
                joins = stored and name in ("exclude", "boost")
                merges = stored and isinstance(own, dict)
                fields[name] = stored + own if joins else stored | own if merges else own
        return parse(type(request), fields)


def stored_rows(root: Path) -> str:
    """As text. Of params.yaml, only the section, so that a mistake elsewhere does no harm."""
    if (params := root / "params.yaml").exists():
        text = params.read_text("utf-8", "replace")
        section = re.search(r"(?ms)^rows *:.*?(?=^\w|\Z)", text)
        return section[0] if section else ""
    return file.read_text("utf-8") if (file := root / ROWS_FILE).exists() else ""


def _values(text: str) -> Any:
    try:
        if not text.startswith("rows"):
            return json.loads(text or "{}")
    except ValueError as error:
        raise InputError(f"{ROWS_FILE} is not JSON: {error}") from None
    from ruamel.yaml import YAML, YAMLError  # A Bento has none, and needs none.

    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError) as error:
        raise InputError(f"`rows` in params.yaml is not valid YAML: {error}") from None
