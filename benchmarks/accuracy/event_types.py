"""What knowing the event types is worth, with purchases as the targets and seen items included.

python -m benchmarks.accuracy.event_types FOLDER

All are tested on the same requests. The second model learns to predict purchases, but is not told
the types of a history's events. The third is trained on the log without its column of types.
"""

import pandas as pd

from benchmarks.protocols import as_audited, files, parser, run_until
from fairsid import Recommender
from fairsid.audit.baselines import baseline_lists
from fairsid.audit.metrics import K, ndcg, recall
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace, replay

SEEN = {"recommend.exclude_seen": False}
PURCHASES = SEEN | {"objective": ["purchase"]}
MODELS = {
    "knowing the types": PURCHASES,
    "blind to them in histories": PURCHASES | {"rank.without": ["features.types"]},
    "blind to them altogether": SEEN | {"data.type_column": "none"},
}


def main() -> None:
    chosen = parser(__doc__).parse_args()
    workspaces = {
        name: run_until("audit", files(chosen.folder), chosen.work / chosen.folder.name, settings)
        for name, settings in MODELS.items()
    }
    typed = workspaces["knowing the types"]
    dataset, snapshot, requests = typed.dataset, typed.snapshot(), typed.dataset.requests(Part.TEST)
    newest = max(its.dataset.facts.newest_time_before_test for its in workspaces.values())
    requests, lists = requests[requests.time > newest], {}
    for name, workspace in workspaces.items():
        scorer = Recommender(as_audited(workspace).bundle, snapshot).scorer
        lists[name] = replay(scorer, dataset, requests, K).items
    lists |= baseline_lists(as_audited(typed).scorer, dataset, Trace.of(dataset, requests))
    table = {
        name: {
            "Recall@10": recall(its, requests.targets).mean(),
            "NDCG@10": ndcg(its, requests.targets).mean(),
        }
        for name, its in lists.items()
    }
    print(f"{len(requests):,} requests", pd.DataFrame(table).T.round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main()
