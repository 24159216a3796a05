"""What each part of CRAB and FSGR does for accuracy and fairness, on the test requests.

python benchmarks/ablation.py FOLDER [--protocol literature] [--seeds 0 1 2] [--rows REGEX]
"""

import json
import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from fairsid.training.tuning import Tuning
from fairsid.training.weights import fit_weights
from protocols import PROTOCOLS, files, parser, print_means, run_until

from fairsid.audit.evaluate import list_quality, token_use
from fairsid.audit.metrics import K, group_unfairness
from fairsid.data.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part, Requests
from fairsid.hardware import reproducible
from fairsid.model.network import GenerativeModel
from fairsid.pipeline.workspace import Workspace
from fairsid.ragged import Array
from fairsid.ranking.policy import Policy, Weights
from fairsid.ranking.replay import replay
from fairsid.ranking.scorer import Scorer
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.debias import make_fair, pick_strength
from fairsid.training.stages import finetune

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
RERANKED, CANDIDATES = "re-ranking by popularity", 50
ROWS: dict[str, dict[str, Any]] = {
    "default": {},
    "plain reference": PLAIN | NO_CRAB | OFF,
    "BSQ alone": NO_CRAB | OFF,
    "CRAB alone": PLAIN | OFF,
    "CRAB with no split": PLAIN | NO_SPLIT | OFF,
    "HFC in training": PLAIN | NO_CRAB | IN_TRAINING,
    "HFC at decoding": PLAIN | NO_CRAB | {"debias.frequencies": "token"},
    "item correction alone": PLAIN | NO_CRAB,
    RERANKED: PLAIN | NO_CRAB | OFF,
    # These generate every level, and rank by the ID's probability alone.
    "papers: plain": PAPERS | PLAIN | NO_CRAB | OFF,
    "papers: CRAB": PAPERS | PLAIN | OFF,
    "papers: FSGR": PAPERS | NO_CRAB | IN_TRAINING,
}


def second_stage(
    workspace: Workspace, tuning: Tuning, memo: dict
) -> tuple[GenerativeModel, Weights]:
    """As the finetune stage, but once for all the rows that differ only in decoding."""
    settings, correction = workspace.settings, workspace.settings.debias.correction("train")
    first, split = workspace.output("train"), workspace.output("rebalance")
    key = first, split, settings.finetune.tree_weight, correction.strength
    if key not in memo:
        with reproducible(settings.seed):
            trained = GenerativeModel.load(first / "model.safetensors", workspace.device)
            items = CodedItems.load(split / "items.safetensors").to(workspace.device)
            model = finetune(trained, items, tuning, settings.train, settings.finetune, correction)
            weights = Weights(ids=1, dense=0)
            if settings.model.generated_levels is None:
                weights = fit_weights(trained if correction.strength else model, tuning)
        memo[key] = model, weights
    return memo[key]


def lists(model: GenerativeModel, dataset: Dataset, requests: Requests, policy: Policy) -> Array:
    return replay(
        Scorer(model, policy, dataset.activity_after_training), dataset, requests, K
    ).items


def reranked(model: GenerativeModel, dataset: Dataset, requests: Requests, policy: Policy) -> Array:
    """The best candidates, less a multiple of their percentile of popularity."""
    scorer = Scorer(model, policy.at(0), dataset.activity_after_training)
    items, scores, _ = replay(scorer, dataset, requests, CANDIDATES)
    percentile = pd.Series(dataset.item_counts()).rank(pct=True).to_numpy()
    order = np.argsort(4 * policy.correction.strength * percentile[items] - scores)
    return np.take_along_axis(items, order[:, :K], 1)


def measure(row: str, workspace: Workspace, memo: dict) -> dict[str, float]:
    settings, dataset = workspace.settings, workspace.dataset
    tuning, test = Tuning(workspace.before_test, settings.recommend), dataset.requests(Part.TEST)
    model, weights = second_stage(workspace, tuning, memo)
    policy = tuning.plain_policy.model_copy(update={"weights": weights})
    answer = reranked if row == RERANKED else lists
    on_validation = partial(answer, model, tuning.dataset, tuning.requests)
    if row == RERANKED:
        policy = pick_strength(policy, on_validation, tuning, settings.debias.budget)
    elif settings.debias.strength is None:
        policy = make_fair(policy, on_validation, tuning, settings.debias)
    found = answer(model, dataset, test, policy)
    targets, groups = test.targets.pairs()[1], popularity_groups(dataset.item_counts())
    levels = token_use(model.items, found[found >= 0], targets)
    figures = {"recall", "ndcg", "tail_recall", "mgu", "dgu", "item_gini", "coverage"}
    seen = policy.model_copy(update={"exclude_seen": False})
    with_seen = list_quality(answer(model, dataset, test, seen), test, dataset.item_counts())
    return list_quality(found, test, dataset.item_counts()).model_dump(include=figures) | {
        "token_gini": np.mean([level.recommended_gini for level in levels]),
        "true_token_gini": np.mean([level.target_gini for level in levels]),
        "true_dgu": np.ptp(group_unfairness(targets, test.histories, groups)),
        "least_codebook_use": min(level.coverage for level in levels),
        "worst_codebook_gini": max(level.catalogue_gini for level in levels),
        "strength": policy.correction.strength,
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
        table, memo = {}, {}
        for row in filter(re.compile(chosen.rows).search, ROWS):
            settings = PROTOCOLS[chosen.protocol] | ROWS[row] | {"seed": seed}
            workspace = run_until(
                "train", files(chosen.folder), chosen.work / chosen.folder.name, settings
            )
            result = workspace.output(re.sub(r"\W+", "-", row)).with_suffix(".json")
            if not result.exists():
                result.write_text(json.dumps(measure(row, workspace, memo)))
            table[row] = json.loads(result.read_text())
        runs.append(pd.DataFrame(table).T)
    print_means(runs)


if __name__ == "__main__":
    main()
