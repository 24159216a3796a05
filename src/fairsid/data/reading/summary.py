"""How the files were read: what `fairsid inspect` prints and the report repeats."""

from pydantic import BaseModel


class SampleEvent(BaseModel):
    user_id: str
    item_id: str
    timestamp: str | None


class TopItem(BaseModel):
    item_id: str
    title: str | None
    events: int


class ReadingSummary(BaseModel):
    events: int = 0
    users: int = 0
    items: int = 0  # Distinct in the events.
    has_times: bool = False
    has_dates: bool = True  # False if the times are small numbers, which only give an order.
    first_time: str | None = None  # ISO 8601, UTC.
    last_time: str | None = None
    sample: list[SampleEvent] = []
    robots: list[str] = []  # The busiest of the users that were dropped.
    top_items: list[TopItem] = []
    event_types: dict[str, int] = {}  # The commonest of those that count, with their events.
    catalogue_items: int = 0
    categories: list[str] = []  # The catalogue's columns that are features.
    price: str | None = None
    described_users: int = 0
    impressions: int = 0
    outcomes: list[str] = []
    contexts: list[str] = []
    layouts: dict[str, str] = {}  # By table, the well-known export that it is.
    columns: dict[str, dict[str, str]] = {}  # Table, then role, then the user's column.
    unused: dict[str, list[str]] = {}  # By table, the columns that no model learns from.
    dropped: dict[str, int] = {}  # Reasons outside the event log start with their table's name.
    open_ended: list[str] = []  # Tables with a file whose last line has no line end.
    notes: list[str] = []
