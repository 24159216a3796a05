"""The `recommend:` section of params.yaml."""

from typing import Literal

from pydantic import Field

from fairsid.ranking.policy import Policy
from fairsid.settings import Settings


class RecommendSettings(Settings):
    exclude_seen: bool | Literal["auto"] = Field(
        "auto", description="Leave out what the user already chose. auto: unless users repeat."
    )
    exact_up_to: int = Field(
        30_000, ge=0, description="A source scores up to this many items, which beats a search."
    )
    beam_width: int = Field(
        96,
        ge=1,
        le=1024,
        description="How wide a search is: the items scored for each candidate, or under a "
        "paper's recipe the IDs kept.",
    )

    def policy(self, exclude_seen: bool, sources: dict[str, int]) -> Policy:
        return Policy(**self.model_dump() | {"exclude_seen": exclude_seen}, sources=sources)
