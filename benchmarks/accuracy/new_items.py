"""Are new items recommended? A random 5% of the items lose their training and validation events.

python -m benchmarks.accuracy.new_items FOLDER [--seeds 0 1 2]
"""

import numpy as np
import pandas as pd

from benchmarks.protocols import PROTOCOLS, as_audited, files, parser, print_means, run_until
from fairsid.audit.metrics import K, ndcg, recall
from fairsid.data.events import Part
from fairsid.data.histories import Queries
from fairsid.ranking.lists import batches, rank
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.scorer import Scorer

SHARE = 0.05


def text_neighbours(scorer: Scorer, queries: Queries) -> np.ndarray:
    """Over the whole catalogue, new items and old alike."""
    lists = []
    for rows in batches(np.arange(len(queries))):
        likeness = scorer.profiles(queries[rows]).text @ scorer.state.vectors.T
        likeness[queries.histories[rows].pairs()] = -np.inf
        lists.append(likeness.topk(K).indices.cpu().numpy())
    return np.concatenate(lists)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    chosen, runs = options.parse_args(), []
    log, catalogue, _ = files(chosen.folder)
    events = pd.read_csv(log, dtype={"user_id": str, "item_id": str}).sort_values(
        "timestamp", kind="stable"
    )
    is_test = ~events.user_id.duplicated(keep="last")
    for seed in chosen.seeds:
        new = events.item_id.drop_duplicates().sample(frac=SHARE, random_state=seed)
        inputs = events[is_test | ~events.item_id.isin(new)], catalogue, None
        folder = chosen.work / f"{chosen.folder.name}-new-items-{seed}"
        workspace = run_until("audit", inputs, folder, PROTOCOLS["literature"] | {"seed": seed})
        dataset, test = workspace.dataset, workspace.dataset.requests(Part.TEST)
        [(_, activity)] = dataset.periods(test.time)
        scorer, queries = as_audited(workspace).scorer.as_of(activity), dataset.queries(test)

        is_new = np.isin(dataset.items["item_id"].to_numpy(), new)
        wants_new = is_new[test.targets.pairs()[1]]
        lists = {
            name: rank(scorer, queries, K, Restrictions.of_seen(test.histories, True, mask)).items
            for name, mask in {"fairsid": None, "new items barred": ItemMask(~is_new)}.items()
        }
        lists["text neighbours"] = text_neighbours(scorer, queries)
        table = {
            name: {
                "recall on new items": recall(its, test.targets)[wants_new].mean(),
                "NDCG on the others": ndcg(its, test.targets)[~wants_new].mean(),
                "new items' share of slots": is_new[its].mean(),
                "new targets": wants_new.sum(),
            }
            for name, its in lists.items()
        }
        runs.append(pd.DataFrame(table).T)
    print_means(runs)


if __name__ == "__main__":
    main()
