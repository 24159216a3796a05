"""What reading and checking the inputs found, kept for the report."""

from pydantic import BaseModel

from fairsid.data.checks import CheckResult
from fairsid.data.reading.summary import ReadingSummary


class DataFindings(BaseModel):
    reading: ReadingSummary
    checks: list[CheckResult]
