"""An A/B test as one HTML page that needs no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairsid.experiment.join import CLICK_WITHIN
from fairsid.experiment.verdict import METRICS, Readout, as_figure, as_gain


def render_page(readout: Readout) -> str:
    pages = Environment(
        loader=PackageLoader("fairsid.experiment", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    pages.filters |= {"figure": as_figure, "gain": as_gain, "thousands": "{:,}".format}
    gains = [gain for arm in readout.arms for gain in arm.gains.values() if gain]
    ends = (abs(end or 0) for gain in gains for end in (gain.low, gain.high))
    return pages.get_template("experiment.html").render(
        test=readout,
        metrics=METRICS,
        reach=max([readout.smallest_gain, *ends]),
        click_minutes=CLICK_WITHIN // 60_000,
    )
