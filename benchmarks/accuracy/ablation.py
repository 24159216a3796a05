"""What each part of the default model is worth, on the test requests of the literature protocol.

python -m benchmarks.accuracy.ablation FOLDER... [--seeds 0 1 2] [--rows REGEX]

Each row is trained without the part, so it shows what the rest can make up for.
"""

from benchmarks.accuracy.variants import RANDOM_IDS, Rows, main

OFF = {"debias.strength": 0}
ROWS: Rows = {
    "unbalanced": OFF,
    "default": {},
    "re-ranking by popularity": {"debias.frequencies": "item"},
    "without times": OFF | {"rank.without": ["features.freshness", "features.timing"]},
    "without the generator": OFF | {"rank.without": ["source.generated", "features.generator"]},
    "without its candidates": OFF | {"rank.without": ["source.generated"]},
    "without its IDs": RANDOM_IDS,
    "without CRAB and FSGR": OFF
    | {"tokenize.method": "rq_vae", "rebalance.share": 0, "finetune.max_epochs": 0},
}

if __name__ == "__main__":
    main(__doc__, ROWS)
