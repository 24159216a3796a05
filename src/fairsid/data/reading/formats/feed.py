"""A product feed in RSS or Atom. Its items are written out as JSON, and read like any other."""

import json
from pathlib import Path
from xml.etree import ElementTree

from fairsid.errors import InputError


def feed_as_json(name: str, path: Path) -> Path:
    target = path.with_suffix(".json")
    with target.open("w", encoding="utf-8") as file:
        try:
            for _, element in ElementTree.iterparse(path):
                if element.tag.rpartition("}")[2] in ("item", "entry"):
                    print(json.dumps(_record(element)), file=file)
                    element.clear()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{name} is not well-formed XML ({error}). Export it again.") from None
    if not target.stat().st_size:
        raise InputError(f"{name} is XML or HTML, but no feed: it has no <item> or <entry>.")
    return target


def _record(item: ElementTree.Element) -> dict[str, str | list[str]]:
    # Atom has an id of its own beside Google's, so Google's tags come last and win.
    tags: dict[str, list[str]] = {}
    for field in sorted(item, key=lambda field: "base.google.com" in field.tag):
        tags.setdefault(field.tag, []).append(" ".join(field.itertext()).strip())
    return {tag.rpartition("}")[2]: texts if texts[1:] else texts[0] for tag, texts in tags.items()}
