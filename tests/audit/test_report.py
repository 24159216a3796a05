import html
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from fairsid import InputError, Recommender
from fairsid.audit.bootstrap import simultaneous_margins
from fairsid.audit.pages.live import look_at_snapshot
from fairsid.audit.report import render_report
from fairsid.audit.results import Audit

MARKUP = '<img src=x onerror="document.title=1">'
BROWSER = shutil.which("chromium")
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_title_containing_markup_shows_as_text_in_a_browser(recommender, tmp_path):
    items = recommender.snapshot.items
    for name in ("title", "brand"):
        items = items.set_column(
            items.column_names.index(name), name, pa.array([MARKUP] * len(items))
        )
    marked = Recommender(recommender.bundle, replace(recommender.snapshot, items=items))
    audit, live = Audit.model_validate(marked.bundle.audit), look_at_snapshot(marked, ["brand"])
    page = tmp_path / "report.html"
    page.write_text(render_report(audit, marked.bundle.facts, "version 1", live=live), "utf-8")
    words = "--headless", "--no-sandbox", *QUIET.split(), f"--user-data-dir={tmp_path / 'profile'}"
    shown = subprocess.run(
        [BROWSER, *words, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
        check=True,
    ).stdout
    assert "<title>fairsid audit: version 1</title>" in shown
    assert "<img" not in shown
    for tag in ("li", "td"):
        assert MARKUP in map(html.unescape, re.findall(f"<{tag}>([^<]*)</{tag}>", shown))


def test_exposure_by_a_column_counts_the_served_lists(recommender, shop):
    brand = dict(
        zip(*(shop["items"][name].to_pylist() for name in ("item_id", "brand")), strict=True)
    )
    users = recommender.snapshot.user_ids.to_pylist()
    served = [brand[item.item_id] for user in users for item in recommender.recommend(user).items]
    for name, shares in look_at_snapshot(recommender, ["Brand"]).exposure["Brand"].items():
        assert (shares[0], shares[3]) == pytest.approx(
            (1 / 6, served.count(name) / len(served)), abs=1e-3
        )
    with pytest.raises(InputError, match=r'no column "seller".*brand'):
        look_at_snapshot(recommender, ["seller"])


def test_simultaneous_margins_are_sidak_s_for_independent_groups():
    observed = np.random.default_rng(0).poisson(4, (500, 20)).astype(float)
    margins = simultaneous_margins(observed, np.full((500, 20), 4.0))
    assert margins.mean() == pytest.approx(3.02 * 0.5 / 500**0.5, rel=0.07)
