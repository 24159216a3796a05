from pathlib import Path

import pytest

from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
from fairsid.errors import InputError


@pytest.fixture
def read(tmp_path):
    """Read inputs given as text or bytes, which are saved first, or as any other source."""

    def read(events=None, items=None, impressions=None, **settings):
        sources = {"events": events, "items": items, "impressions": impressions}
        for kind, content in sources.items():
            if isinstance(content, str | bytes):
                sources[kind] = tmp_path / f"{kind}.csv"
                sources[kind].write_bytes(content.encode() if isinstance(content, str) else content)
        return read_inputs(*sources.values(), DataSettings(**settings))

    return read


@pytest.fixture
def refusal(read):
    """The message with which inputs are refused."""

    def refusal(*sources, **settings):
        with pytest.raises(InputError) as error:
            read(*sources, **settings)
        return str(error.value)

    return refusal


@pytest.fixture
def rows():
    return lambda table, *columns: [
        tuple(row.values())
        for row in table.select(
            columns or [c for c in table.column_names if c not in ("type", "quantity")]
        ).to_pylist()
    ]


@pytest.fixture
def exports():
    return Path(__file__).parents[2] / "inputs"
