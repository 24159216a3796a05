"""Each paper's whole system, as values for the settings that say `auto`."""

from collections.abc import Mapping
from typing import Any, Literal

Recipe = Literal["default", "crab", "fsgr"]
AUTO = "auto"

_PAPERS = {
    "tokenize.collaborative": 1.0,
    "tokenize.latent": 128,
    "model.history": 20,
    "model.dropout": 0.3,
    "train.max_epochs": 24,
    "train.patience": 5,
    "finetune.learning_rate": 0.002,
    "recommend.beam_width": 50,
}
RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "crab": _PAPERS | {"tokenize.method": "rq_vae", "debias.strength": 0},
    "fsgr": _PAPERS
    | {
        # At 0.1 the first token says little of what a user chooses next.
        "tokenize.transport_weight": 0.003,
        "rebalance.share": 0,
        "finetune.tree_weight": 0,
        "debias.frequencies": "token",
    },
}
FOLLOW_THE_RECIPE = sorted({name for values in RECIPES.values() for name in values})


def resolved(values: Mapping[str, Any]) -> dict[str, Any]:
    """With the recipe's value, or else none, for each such setting that is `auto` or absent."""
    found, preset = dict(values), RECIPES.get(str(values.get("recipe")), {})
    for name in FOLLOW_THE_RECIPE:
        section, field = name.split(".")
        given = found.get(section, {})
        if isinstance(given, Mapping) and given.get(field, AUTO) == AUTO:
            found[section] = {key: value for key, value in given.items() if key != field}
            if name in preset:
                found[section][field] = preset[name]
    return found
