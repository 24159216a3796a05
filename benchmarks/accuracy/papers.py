"""Each paper's system and its ablations, on the test requests of the literature protocol.

python -m benchmarks.accuracy.papers FOLDER... [--seeds 0 1 2] [--rows REGEX]

Every row generates all levels, and is ordered by the ID's probability. Changes are against the
control: a plain RQ-VAE whose language model has had as long a second stage.
"""

from typing import Any

from benchmarks.accuracy.variants import main

CRAB, FSGR = {"recipe": "crab"}, {"recipe": "fsgr"}
NO_SPLIT, NO_TREE = {"rebalance.share": 0}, {"finetune.tree_weight": 0}
STRONG = {"finetune.tree_weight": 0.8}
ROWS: dict[str, dict[str, Any]] = {
    "control": CRAB | NO_SPLIT | NO_TREE,
    # With the control's weight, which has no effect, so that they share their stages.
    "FSGR without BSQ": FSGR | {"tokenize.method": "rq_vae", "tokenize.transport_weight": 0.1},
    "CRAB": CRAB,
    "CRAB without the regularizer": CRAB | NO_TREE,
    "CRAB, four times the regularizer": CRAB | STRONG,
    "The same without the split": CRAB | STRONG | NO_SPLIT,
    "FSGR": FSGR,
    "FSGR without HFC": FSGR | {"debias.strength": 0},
    "FSGR, a budget of 0.15": FSGR | {"debias.budget": 0.15},
    "FSGR, falling schedule": FSGR | {"debias.schedule": "falling"},
    "FSGR, flat schedule": FSGR | {"debias.schedule": "flat"},
    "FSGR, frequency given the prefix": FSGR | {"debias.frequencies": "prefix"},
    "FSGR, HFC in training": FSGR
    | {"debias.form": "train", "debias.strength": 0.3, "finetune.tolerance": 0.05},
}

if __name__ == "__main__":
    main(__doc__, ROWS)
