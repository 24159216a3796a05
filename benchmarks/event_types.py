"""What knowing the event types is worth, with purchases as the targets and seen items included.

python benchmarks/event_types.py FOLDER

Both models share a generator, and learn and are tested on the same requests. One is not told the
types of a history's events.
"""

import pandas as pd
from protocols import files, parser, run_until

from fairsid.audit.results import Audit

SETTINGS = {"objective": ["purchase"], "recommend.exclude_seen": False}
MODELS = {"knowing the types": {}, "blind to them": {"rank.without": ["features.types"]}}


def main() -> None:
    chosen, table = parser(__doc__).parse_args(), {}
    for name, changes in MODELS.items():
        folder = chosen.work / chosen.folder.name
        workspace = run_until("audit", files(chosen.folder), folder, SETTINGS | changes)
        audit = Audit.load(workspace.output("audit") / "bundle")
        table[name] = [audit.requests, audit.model.recall, audit.model.ndcg, *audit.ndcg_interval]
    table |= {name: [audit.requests, its.recall, its.ndcg] for name, its in audit.baselines.items()}
    columns = ["requests", "Recall@10", "NDCG@10", "from", "to"]
    print(pd.DataFrame(table.values(), list(table), columns).round(4).to_string())


if __name__ == "__main__":
    main()
