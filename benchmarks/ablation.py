"""What each part of CRAB and FSGR does for accuracy and fairness, on the test requests.

python benchmarks/ablation.py FOLDER [--protocol literature] [--seeds 0 1 2] [--rows REGEX]
"""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
from protocols import PROTOCOLS, as_audited, files, parser, print_means, run_until

from fairsid.audit.evaluate import HeldOut, token_use
from fairsid.audit.metrics import K, group_unfairness
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.events import Part
from fairsid.model.network import GenerativeModel
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.ranking.replay import Trace, replay
from fairsid.ranking.scorer import Scorer
from fairsid.workspace.workspace import Workspace

PLAIN, OFF = {"tokenize.method": "rq_vae"}, {"debias.strength": 0}
NO_SPLIT = {"rebalance.share": 0}
NO_CRAB = NO_SPLIT | {"finetune.tree_weight": 0}
IN_TRAINING = {"debias.form": "train", "debias.frequencies": "token", "debias.strength": 1}
PAPERS = {
    "tokenize.levels": 4,
    "tokenize.codewords": 256,
    "model.generated_levels": 4,
    "recommend.exact_up_to": 0,
    "recommend.beam_width": 30,
    "train.max_epochs": 12,
}
ROWS: dict[str, dict[str, Any]] = {
    "default": {},
    "unbalanced": OFF,
    "without times": {"rank.without": ["features.freshness", "features.timing"]},
    "plain reference": PLAIN | NO_CRAB | OFF,
    "BSQ alone": NO_CRAB | OFF,
    "CRAB alone": PLAIN | OFF,
    "CRAB with no split": PLAIN | NO_SPLIT | OFF,
    "HFC in training": PLAIN | NO_CRAB | IN_TRAINING,
    "HFC at decoding": PLAIN | NO_CRAB | {"debias.frequencies": "token"},
    "offsets alone": PLAIN | NO_CRAB,
    "re-ranking by popularity": {"debias.frequencies": "item"},
    # These generate every level, and rank by the ID's probability alone.
    "papers: plain": PAPERS | PLAIN | NO_CRAB | OFF,
    "papers: CRAB": PAPERS | PLAIN | OFF,
    "papers: FSGR": PAPERS | NO_CRAB | IN_TRAINING,
}


def by_id_alone(workspace: Workspace) -> Scorer:
    ranker = Ranker(RankerShape(features=["ids.log_prob"], widths=[])).requires_grad_(False)
    ranker.linear.fill_(1)
    model = GenerativeModel.load(
        workspace.output("finetune") / "model.safetensors", workspace.device
    )
    policy = workspace.settings.recommend.policy(True, {"generated": 30})
    return Scorer.on(workspace.before_test, model, ranker.to(workspace.device), policy)


def measure(row: str, workspace: Workspace) -> dict[str, float]:
    dataset, test = workspace.dataset, workspace.dataset.requests(Part.TEST)
    scorer = by_id_alone(workspace) if row.startswith("papers") else as_audited(workspace).scorer
    policy, model, window = scorer.policy, scorer.model, HeldOut(dataset, Trace.of(dataset, test))
    found, seen = (
        replay(scorer.under(its), dataset, test, K).items
        for its in (policy, policy.model_copy(update={"exclude_seen": False}))
    )
    targets, groups = test.targets.pairs()[1], popularity_groups(dataset.item_counts())
    levels = token_use(model.items, found[found >= 0], targets)
    figures = {"recall", "ndcg", "tail_recall", "mgu", "dgu", "item_gini", "coverage"}
    with_seen = window.quality(seen)
    return window.quality(found).model_dump(include=figures) | {
        "token_gini": np.mean([level.recommended_gini for level in levels]),
        "true_token_gini": np.mean([level.target_gini for level in levels]),
        "true_dgu": np.ptp(group_unfairness(targets, test.histories, groups)),
        "least_codebook_use": min(level.coverage for level in levels),
        "worst_codebook_gini": max(level.catalogue_gini for level in levels),
        "recall_with_seen": with_seen.recall,
        "ndcg_with_seen": with_seen.ndcg,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--protocol", choices=PROTOCOLS, default="literature")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--rows", default="", help="Only the rows that match this pattern.")
    chosen, runs = options.parse_args(), []
    for seed in chosen.seeds:
        table = {}
        for row in filter(re.compile(chosen.rows).search, ROWS):
            settings = PROTOCOLS[chosen.protocol] | ROWS[row] | {"seed": seed}
            workspace = run_until(
                "finetune" if row.startswith("papers") else "audit",
                files(chosen.folder),
                chosen.work / chosen.folder.name,
                settings,
            )
            result = workspace.output(re.sub(r"\W+", "-", row)).with_suffix(".json")
            if not result.exists():
                result.write_text(json.dumps(measure(row, workspace)))
            table[row] = json.loads(result.read_text())
        runs.append(pd.DataFrame(table).T)
    print_means(runs)


if __name__ == "__main__":
    main()
