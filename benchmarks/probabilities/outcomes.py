"""Several outcomes trained together, beside each alone, on the generated sample shop.

python -m benchmarks.probabilities.outcomes [--seeds 0 1 2]

A purchase follows 30% of clicks and a review 6%. A complaint depends on the item and on no click.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.protocols import print_means, run_until
from fairsid.audit.metrics import K, log_losses
from fairsid.calibration.examples import held_out_logits
from fairsid.data.events import Part
from fairsid.data.sample import generate_shop
from fairsid.ranking.scorer import Scorer
from fairsid.stages.outputs import POLICY, read_policy, validation_scorer
from fairsid.training.calibrate import calibrate
from fairsid.training.outcomes import with_outcomes
from fairsid.training.ranker import to_go_on_from
from fairsid.workspace.workspace import Workspace

OUTCOMES = ["click", "purchase", "review", "complaint"]
# A small model, which both ways share.
SETTINGS = {
    "data.outcome_columns": OUTCOMES[1:],
    "split.method": "users",
    "split.share": 0.25,
    "tokenize.steps": 40,
    "model.width": 32,
    "model.history": 8,
    "train.max_epochs": 4,
    "train.learning_rate": 0.01,
    "finetune.max_epochs": 1,
    "rank.requests": 1200,
    "rank.max_steps": 80,
}


def trained(seed: int, folder: Path) -> Workspace:
    shop, random = generate_shop(seed=seed), np.random.default_rng(seed)
    shown = shop["impressions"].to_pandas()
    item = pd.factorize(shown.item_id)[0]
    faulty = expit(random.normal(-4, 1, item.max() + 1))[item]
    shown["review"] = shown.click * (random.random(len(shown)) < 0.06)
    shown["complaint"] = 1 * (random.random(len(shown)) < faulty)
    inputs = shop["events"], shop["items"], shown
    return run_until("rank", inputs, folder, SETTINGS | {"seed": seed})


def tested(workspace: Workspace, outcomes: list[str]) -> pd.DataFrame:
    """On test impressions, with only these outcomes learnt."""
    dataset, settings = workspace.before_test, workspace.settings.calibrate
    policy = read_policy(workspace.output("rank") / POLICY)
    start = validation_scorer(workspace, "rank", dataset, policy)
    plain = Scorer.on(dataset, start.model, to_go_on_from(start.ranker), policy)
    ranker, appeal = with_outcomes(plain, dataset, outcomes, settings.heads)
    scorer = Scorer.on(dataset, start.model, ranker, policy, appeal)
    calibrator = calibrate(scorer, dataset, outcomes, settings)[0]
    test, logits = held_out_logits(scorer, workspace.dataset, Part.TEST, K)
    predicted = calibrator.probabilities(logits, test.contexts)
    return pd.DataFrame(
        {
            name: {
                "log loss": log_losses(column, test.labels[name]).mean(),
                "AUC": roc_auc_score(test.labels[name], column),
                "rate": test.labels[name].mean(),
            }
            for name, column in zip(outcomes, predicted.T, strict=True)
        }
    ).T


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    runs = []
    for seed in options.parse_args().seeds:
        with TemporaryDirectory() as folder:
            workspace = trained(seed, Path(folder) / "shop")
            together = tested(workspace, OUTCOMES)
            alone = pd.concat(tested(workspace, [name]) for name in OUTCOMES)
        tables = {"alone": alone, "together": together, "difference": together - alone}
        runs.append(pd.concat(tables, axis=1))
    print_means(runs, 5)


if __name__ == "__main__":
    main()
