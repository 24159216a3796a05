"""How a trained model is decoded: the weights of its signals, and the correction."""

from typing import Self

from pydantic import BaseModel
from torch import Tensor

from fairsid.model.frequency import Correction


class Weights(BaseModel, frozen=True):
    ids: float = 0.5  # Log-probability of generating the item.
    dense: float = 0.5  # Cosine of the user's state and the item, over the temperature.
    similar: float = 0  # Cosine of the user's text profile and the item's vector.
    together: float = 0  # Log of how often it was chosen beside the last items, for its events.
    own: float = 0  # 1 if the history holds the item.
    own_count: float = 0  # Log of how often it does.
    own_popular: float = 0  # `own` times `popular`, which says little about buying again.
    recent: float = 0  # Log of the item's recent events, plus one.
    popular: float = 0  # Log of its training events, plus one.
    new: float = 0  # 1 if it has no training event.
    popular_taste: float = 0  # `popular` times its mean over the last items, both centred.
    new_taste: float = 0  # The same for `new`.

    def total(self, signals: dict[str, Tensor]) -> Tensor:
        terms = [getattr(self, name) * value for name, value in signals.items()]
        return sum(terms[1:], terms[0])


class Trial(BaseModel, frozen=True):
    """A strength of the correction, and what it did on validation requests."""

    strength: float
    ndcg: float
    dgu: float
    allowed: bool


class Policy(BaseModel, frozen=True):
    """How a trained model is decoded. All but the search's size is chosen on validation data."""

    beam_width: int
    exact_up_to: int
    exclude_seen: bool
    weights: Weights = Weights()
    correction: Correction = Correction()
    # For items with no event so far: a bonus.
    unseen_bonus: float = 0
    trials: list[Trial] = []
    reorder: bool = False  # The ranking head orders the best `beam_width` candidates.

    def at(self, strength: float) -> Self:
        return self.model_copy(update={"correction": self.correction.at(strength)})
