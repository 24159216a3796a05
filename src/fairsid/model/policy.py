"""How a trained model is decoded: the weights of its signals, and the correction."""

from typing import Any, Self

from pydantic import BaseModel, model_validator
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
    # The score's constants are stored, so that a later release scores a bundle as it was audited.
    # A pair counts `scale / events ** damping`, since best sellers go with anything.
    together_scale: float = 20
    together_damping: float = 0.75
    lenders: int = 20  # The trained items that a new one borrows from.
    # Shares added to these two weights for an item with no event, which has little else.
    unseen_dense: float = 0.3
    unseen_similar: float = 0.3
    calibrated_on_events_so_far: bool = True  # Else an item's popularity is its training events.

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if (lean := stored.get("unseen_lean")) is None:
            return stored
        constants = {"together_scale": 1, "together_damping": 0, "lenders": 0}
        constants["calibrated_on_events_so_far"] = False
        return stored | constants | {"unseen_dense": -lean / 2, "unseen_similar": 2 * lean}

    def at(self, strength: float) -> Self:
        return self.model_copy(update={"correction": self.correction.at(strength)})
