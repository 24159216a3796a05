"""What the audit finds of each kind of row, as it is stored."""

from pydantic import BaseModel


class RowQuality(BaseModel):
    """One kind of row beside its simple rival, on the same requests."""

    row: str
    measure: str
    requests: int
    ours: float
    rival: str
    theirs: float
    low: float  # A 95% interval for the difference.
    high: float
