"""How a model's lists are made, beyond its weights."""

from typing import Self

from pydantic import BaseModel

from fairsid.model.frequency import Correction


class Trial(BaseModel, frozen=True):
    """A strength of the correction, and what it did on validation requests."""

    strength: float
    ndcg: float
    dgu: float
    allowed: bool


class Policy(BaseModel, frozen=True):
    beam_width: int
    exact_up_to: int
    exclude_seen: bool
    sources: dict[str, int]  # How many candidates each gives.
    correction: Correction = Correction()
    trials: list[Trial] = []
    reorder: bool = False  # Clicks order the lists, and not the next basket.

    def at(self, strength: float) -> Self:
        return self.model_copy(update={"correction": self.correction.at(strength)})
