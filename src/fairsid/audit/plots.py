"""The headline charts as tables, for `dvc plots`."""

import json
from pathlib import Path

from fairsid.audit.results import OURS, Audit
from fairsid.ranking.policy import Policy


def write_plots(audit: Audit, policy: Policy, folder: Path) -> None:
    shares = zip(audit.history_shares, audit.model.exposure, strict=True)
    reliability = audit.calibration[0].methods[OURS].reliability
    # A fixed strength has no trials, and DVC cannot draw an empty table.
    tested = {
        "strength": policy.correction.strength,
        "ndcg": audit.model.ndcg,
        "dgu": audit.model.dgu,
    }
    tables = {
        "frontier": [trial.model_dump() for trial in policy.trials] or [tested],
        "exposure": [
            {"fifth": n, "histories": h, "lists": s} for n, (h, s) in enumerate(shares, 1)
        ],
        "reliability": [{"predicted": p, "observed": o} for p, o in reliability],
    }
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        (folder / f"{name}.json").write_text(json.dumps(rows, indent=2))
