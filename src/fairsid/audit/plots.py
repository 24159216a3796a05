"""The headline charts as tables, for `dvc plots`."""

import json
from pathlib import Path

from fairsid.audit.results import OURS, Audit
from fairsid.ranking.policy import Policy


def write_plots(audit: Audit, policy: Policy, folder: Path) -> None:
    shares = zip(audit.demand_shares, audit.model.bands, strict=True)
    reliability = audit.calibration[0].methods[OURS].reliability
    # A fixed strength has no trials, and DVC cannot draw an empty table.
    tested = {"strength": policy.correction.strength, "ndcg": audit.model.ndcg}
    trials = [trial.model_dump() for trial in policy.frontier.trials] if policy.frontier else []
    tables = {
        "frontier": trials or [tested | {"gap": audit.model.demand_gap}],
        "exposure": [{"band": n, "chosen": c, "lists": s} for n, (c, s) in enumerate(shares, 1)],
        "reliability": [{"predicted": p, "observed": o} for p, o in reliability],
    }
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        (folder / f"{name}.json").write_text(json.dumps(rows, indent=2))
