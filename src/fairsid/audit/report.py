"""The audit as one HTML page that needs no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairsid.audit.charts import exposure_chart, reliability_chart
from fairsid.audit.results import Audit, Verdict
from fairsid.serving.bundle import BundleFacts


def render_report(
    audit: Audit, facts: BundleFacts, version: int | None = None, verdict: Verdict | None = None
) -> str:
    """A model has a version and a verdict only once the flow has registered and judged it."""
    pages = Environment(
        loader=PackageLoader("fairsid.audit", "."), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["figure"] = lambda value, digits=4: (
        "n/a" if value is None else f"{value:.{digits}f}"
    )
    pages.filters["thousands"] = "{:,}".format
    return pages.get_template("report.html").render(
        audit=audit,
        facts=facts,
        version=version,
        verdict=verdict,
        exposure_chart=exposure_chart(audit),
        reliability_chart=reliability_chart(audit),
    )
