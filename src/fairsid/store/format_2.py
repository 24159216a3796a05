"""Migrate a bundle of format 2 on loading. Its weighted score becomes a ranker's linear term."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairsid.calibration.calibrator import Calibrator
from fairsid.errors import FairsidError
from fairsid.model.network import GenerativeModel
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.ranking.sources import DEPTHS
from fairsid.tensor_files import known_rows, load_tensors

Terms = dict[str, float]  # Weights by feature.
SIGNALS = {
    "ids": "ids.log_prob",
    "dense": "generator.dense",
    "similar": "text.latest",
    "together": "cooccurrence.near",
    "own": "repeat.seen",
    "own_count": "repeat.count",
    "own_popular": "weighted.own_popular",
    "popular_taste": "weighted.popular_affinity",
    "new_taste": "weighted.new_affinity",
}
# The ranking head's inputs: the score, the fallback, whether there is no history, and these.
HEAD_SIGNALS = [SIGNALS[name] for name in ("dense", "similar", "together", "own")]
HEAD_ITEM_SIGNALS = ["demand.recent_events", "weighted.popular", "generator.untrained"]
# That score was worked out for every item, so more candidates are needed to find its best.
SOURCES = {name: 2 * depth for name, depth in DEPTHS.items()} | {"new": 40}


def facts(stored: dict[str, Any]) -> dict[str, Any]:
    if "unseen_dense" not in stored["policy"]:
        raise FairsidError("This bundle is older than any release. Train again with `fairsid run`.")
    stored["settings"]["debias"].pop("new_item_budget")
    refitted = stored.get("last_pass_shift") is not None
    policy = stored["policy"] | {"sources": SOURCES}
    trials = [trial | {"gap": trial["dgu"]} for trial in policy["trials"]]
    for chosen in (its for its in trials if its["strength"] == policy["correction"]["strength"]):
        policy["frontier"] = {"measure": "DGU", "chosen": chosen, "trials": trials}
    return stored | {"policy": policy, "refitted": refitted}


def parts(
    folder: Path, device: torch.device, audited: bool
) -> tuple[GenerativeModel, Ranker, Calibrator, Appeal | None]:
    stored, head, appeal = facts(json.loads((folder / "bundle.json").read_bytes())), None, None
    calibrator, weights = Calibrator.load(folder / "calibrator.safetensors"), "model.safetensors"
    if audited and stored["refitted"]:
        weights = "audited.safetensors"
        calibrator.shifts[1] -= np.array(stored["last_pass_shift"])
    model = GenerativeModel.load(folder / weights, device)
    if (path := folder / "ranking_head.safetensors").exists():
        head = load_tensors(path)[0]
        appeal = Appeal(head["text"], known_rows(head["items"], torch.arange(len(model.items))))
    return model, _ranker(stored["policy"], head).to(device), calibrator, appeal


def _ranker(policy: dict[str, Any], head: dict[str, torch.Tensor] | None) -> Ranker:
    weights = policy["weights"]
    score = {feature: weights[name] for name, feature in SIGNALS.items()} | {
        "weighted.prior": 1,
        "weighted.unsold_dense": policy["unseen_dense"] * weights["dense"],
        "weighted.unsold_similar": policy["unseen_similar"] * weights["similar"],
    }
    fallback, bonus = {"weighted.best_seller": 1.0}, {"demand.unsold": policy["unseen_bonus"]}
    # Each output is its terms and its bias, for requests with no history and with one.
    outcomes = [((fallback, 0.0), (score, 0.0))]
    if head:
        outcomes = [_of_head(head, n, score, fallback) for n in range(len(head["bias"]))]
    orders = [(score, 0.0), outcomes[0][1]][: 1 + policy["reorder"]]
    outputs = [((fallback, 0.0), (terms | bonus, bias)) for terms, bias in orders] + outcomes
    names = sorted(
        {name for sides in outputs for terms, _ in sides for name, w in terms.items() if w}
    )
    shape = RankerShape(
        features=names,
        widths=[],
        outputs=len(outputs),
        outcomes=len(outcomes),
        prior_weights=(weights["recent"], weights["popular"], weights["new"]),
    )
    ranker = Ranker(shape).requires_grad_(False)
    for output, sides in enumerate(outputs):
        for side, (terms, bias) in enumerate(sides):
            ranker.linear[:, side, output] = torch.tensor([terms.get(name, 0.0) for name in names])
            ranker.bias[side, output] = bias
    return ranker


def _of_head(
    head: dict[str, torch.Tensor], outcome: int, score: Terms, fallback: Terms
) -> tuple[tuple[Terms, float], tuple[Terms, float]]:
    on_score, on_fallback, on_newcomer, *rest = head["features"][:, outcome].tolist()
    of_item = dict(zip(HEAD_ITEM_SIGNALS, rest[len(HEAD_SIGNALS) :], strict=True))
    of_item[f"appeal.{outcome}"], bias = 1, float(head["bias"][outcome])
    warm = {name: on_score * weight for name, weight in score.items()}
    for name, weight in zip(HEAD_SIGNALS, rest, strict=False):
        warm[name] += weight
    cold = dict.fromkeys(fallback, on_fallback)
    return (cold | of_item, bias + on_newcomer), (warm | of_item, bias)
