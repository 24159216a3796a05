"""The audit as one HTML page that needs no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairsid.audit.evaluate import SHORT_HISTORY
from fairsid.audit.pages import charts
from fairsid.audit.pages.live import Live
from fairsid.audit.results import Audit, ListAudit, Verdict
from fairsid.audit.summary import duration, findings, headline
from fairsid.calibration.overlap import MIN_OVERLAP
from fairsid.store.bundle import BundleFacts


def render_report(
    audit: ListAudit,
    facts: BundleFacts,
    subject: str,
    verdict: Verdict | None = None,
    live: Live | None = None,
) -> str:
    """Another recommender's lists have no verdict, no probabilities and no debiasing to show."""
    pages = Environment(
        loader=PackageLoader("fairsid.audit", "pages"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["figure"] = lambda value, digits=4: (
        "n/a" if value is None else f"{value:.{digits}f}"
    )
    pages.filters |= {
        "thousands": "{:,}".format,
        "signed": "{:+.4f}".format,
        "duration": duration,
        "percent": "{:.1%}".format,
    }
    pages.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    return pages.get_template("report.html").render(
        audit=audit,
        ours=isinstance(audit, Audit),
        facts=facts,
        subject=subject,
        verdict=verdict,
        headline=headline(audit, verdict),
        findings=findings(audit),
        live=live,
        charts=charts,
        short_history=SHORT_HISTORY,
        min_overlap=MIN_OVERLAP,
    )
