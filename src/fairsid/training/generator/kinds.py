"""What differs in training between the default model and the papers'."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fairsid.model.item_model import ItemModel
from fairsid.model.network import GenerativeModel
from fairsid.model.token_model import TokenModel
from fairsid.training.generator.objective import Objective
from fairsid.training.generator.token_objective import TokenObjective


class Kind(NamedTuple):
    model: type[GenerativeModel]
    objective: Callable[..., Any]  # Of the model, a correction, and the TrainSettings.
    batch_share: float  # Of the usual targets a step, where each takes several positions.
    stands_alone: bool  # Its IDs' probabilities order the lists, with no ranker above them.


DEFAULT = Kind(
    ItemModel,
    lambda model, correction, how: Objective(model, how.negatives, how.item_dropout, correction),
    batch_share=1,
    stands_alone=False,
)
PAPERS = Kind(
    TokenModel,
    lambda model, correction, _: TokenObjective(model, correction),
    batch_share=0.5,
    stands_alone=True,
)


def kind_of(model: GenerativeModel) -> Kind:
    return {kind.model: kind for kind in (DEFAULT, PAPERS)}[type(model)]


def kind_for(recipe: str) -> Kind:
    return DEFAULT if recipe == "default" else PAPERS
