"""Learning relevance, and probabilities, from clicks that position has bent.

python -m benchmarks.probabilities.position_bias FOLDER [--seeds 0 1 2]

FOLDER holds impressions.csv.gz, whose lists were shown in random order, and items.csv.gz.
A fifth of the users is held out, and scores are judged by the mean AUC within their true lists.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.protocols import as_audited, parser, print_means, run_until
from fairsid.audit.results import Audit
from fairsid.calibration.contexts import POSITION
from fairsid.calibration.examples import Examples, of_shown, shown
from fairsid.data.events import Part
from fairsid.ragged import Array
from fairsid.ranking.scorer import Scorer
from fairsid.training.calibrate import CalibrateSettings
from fairsid.training.outcomes import fit_appeal, two_heads, with_outcomes
from fairsid.training.ranker import to_go_on_from
from fairsid.workspace.workspace import Workspace

DECAY, NOISE = 0.8, 0.5
SPLIT = {"split.method": "users", "split.share": 0.2}
EVERY_LIST = 10**9


class Peer(nn.Module):
    """Cross-entropy: plain, with the true inverse propensities, or with a term for position."""

    def __init__(self, kind: str, examples: Examples, labels: Tensor) -> None:
        super().__init__()
        self.places = torch.tensor(examples.contexts[POSITION]).long()
        self.labels = labels.double() * (self.places**DECAY if kind == "propensities" else 1)
        self.terms = nn.Parameter(torch.zeros(100).double(), requires_grad=kind == "additive")

    def forward(self, relevance: Tensor) -> Tensor:
        logits = relevance + self.terms.index_select(0, self.places)
        # Weighted labels exceed 1, so the loss needs a floor.
        return binary_cross_entropy_with_logits(
            10 * (logits / 10).tanh(), self.labels, reduction="sum"
        )


METHODS = {
    "no correction": lambda *given: Peer("plain", *given),
    "true inverse propensities": lambda *given: Peer("propensities", *given),
    "additive position term": lambda *given: Peer("additive", *given),
    "isotonic heads": two_heads(CalibrateSettings().alpha),
}


def bend(lists: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Sort each list by a noisy score that says nothing of the film, and lose the lower clicks."""
    random, item = np.random.default_rng(seed), pd.factorize(lists.item_id)[0]
    favour = random.normal(size=item.max() + 1)[item] + random.normal(0, NOISE, len(item))
    position = (
        lists.assign(favour=favour).groupby("request_id").favour.rank(ascending=False).astype(int)
    )
    return lists.assign(
        position=position, click=lists.click * (random.random(len(item)) < position**-DECAY)
    )


def list_auc(lists: Array, scores: Array, clicks: Array) -> float:
    table = pd.DataFrame({"list": lists, "score": scores, "click": clicks.astype(int)})
    table["ranks"] = table.groupby("list").score.rank() * table.click
    sums = table.groupby("list").agg(
        rows=("click", "size"), hits=("click", "sum"), ranks=("ranks", "sum")
    )
    sums = sums[(sums.hits > 0) & (sums.hits < sums.rows)]
    return (
        (sums.ranks - sums.hits * (sums.hits + 1) / 2) / (sums.hits * (sums.rows - sums.hits))
    ).mean()


def one_parameter_each(examples: Examples, items: int, method: str) -> Array:
    return fit_appeal(torch.zeros(items, 1).double(), examples, "click", METHODS[method])[1].numpy()


def ranking(workspace: Workspace, true_lists: pd.DataFrame) -> pd.DataFrame:
    """The model saw only bent clicks, in test users' histories too."""
    dataset, audited = workspace.dataset, as_audited(workspace)
    model, policy = audited.bundle.model, audited.scorer.policy
    plain = Scorer.on(workspace.before_test, model, to_go_on_from(audited.scorer.ranker), policy)
    known = torch.arange(len(dataset.items))
    known[len(model.items) :] = -1
    test = shown(dataset, Part.TEST, limit=EVERY_LIST)
    keys = {
        "user_id": dataset.user_ids.take(test.user).to_pylist(),
        "item_id": dataset.items["item_id"].take(test.item).to_pylist(),
        "timestamp": test.time // 1000,
    }
    truth = pd.DataFrame(keys).merge(true_lists.drop_duplicates(list(keys)), "left")
    training, table = shown(dataset, Part.TRAIN, Part.TUNE, Part.FIT, limit=EVERY_LIST), {}
    for method, observer in METHODS.items():
        ranker, appeal = with_outcomes(plain, workspace.before_test, ["click"], observer)
        scorer = Scorer.on(dataset, audited.scorer.model, ranker, policy, appeal.for_items(known))
        full = of_shown(scorer, dataset, test, scorer.logits)
        scores = {
            "one parameter a film": one_parameter_each(training, len(dataset.items), method)[
                test.item
            ],
            "ranker": full[:, 1],
        }
        table[method] = {
            name: list_auc(truth.request_id, its, truth.click) for name, its in scores.items()
        }
    return pd.DataFrame(table).T


def not_additive(seed: int, items: int = 500, lists: int = 8000, length: int = 10) -> pd.Series:
    """Generated: top places are clicked on trust, whatever they hold; low ones only on merit."""
    random = np.random.default_rng(seed)
    merit, favour = random.normal(size=(2, items))
    drawn = np.argsort(random.random((lists, items)))[:, :length]
    order = np.argsort(-favour[drawn] - random.normal(0, NOISE, drawn.shape))
    item, position = (
        np.take_along_axis(drawn, order, 1).ravel(),
        np.tile(np.arange(1, length + 1), lists),
    )
    liked = 1 / (1 + np.exp(1 - 1.5 * merit))
    blind = 0.9 / position
    click = random.random(len(item)) < blind / 2 + (1 - blind) * liked[item] * position**-0.3
    examples = Examples(item, item, item, {POSITION: position}, {"click": click})
    fair, rows = drawn.ravel(), np.arange(lists).repeat(length)
    wanted = random.random(len(fair)) < liked[fair]
    return pd.Series(
        {m: list_auc(rows, one_parameter_each(examples, items, m)[fair], wanted) for m in METHODS}
    )


def probabilities(workspace: Workspace, log: str) -> pd.DataFrame:
    quality = Audit.load(workspace.output("audit") / "bundle").calibration[0]
    figures = {"log_loss", "ece", "worst_context_ece", "observed_over_expected"}
    table = pd.DataFrame(
        {f"{log}: {name}": its.model_dump(include=figures) for name, its in quality.methods.items()}
    ).T
    table.loc[table.index[0], "contexts"] = len(quality.contexts)
    table.loc[table.index[0], "with O/E off 1"] = sum(not its.agrees for its in quality.contexts)
    return table


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    chosen, aucs, fits = options.parse_args(), [], []
    lists = pd.read_csv(chosen.folder / "impressions.csv.gz", dtype={"item_id": str})
    catalogue, work = chosen.folder / "items.csv.gz", chosen.work / chosen.folder.name
    for seed in chosen.seeds:
        settings = SPLIT | {"seed": seed}
        true = run_until("audit", (None, catalogue, lists), work, settings)
        bent = run_until(
            "audit",
            (None, catalogue, bend(lists, seed)),
            work.with_name(f"{work.name}-bent-{seed}"),
            settings,
        )
        aucs.append(ranking(bent, lists).assign(**{"generated, not additive": not_additive(seed)}))
        fits.append(pd.concat([probabilities(true, "as shown"), probabilities(bent, "bent")]))
    print_means(aucs)
    print_means(fits)


if __name__ == "__main__":
    main()
