"""How far the catalogue has moved since the tokenizer was fitted."""

from pydantic import BaseModel

# Rules of thumb. Past one of them, fresh IDs are worth a run from scratch.
MAX_APPENDED_SHARE, MAX_MISFIT_GROWTH, MAX_GINI_GROWTH = 0.25, 1.15, 0.1


class Fit(BaseModel):
    misfit: float  # The mean share of an item's latent vector that its ID leaves unexplained.
    token_gini: float  # Of training events over tokens, as a mean over levels.


class Lineage(BaseModel):
    parent: int | None  # The version that this one was warm-started from.
    warm_runs: int  # Since the tokenizer was fitted.
    items: int
    appended: int  # Of those, how many came since then.
    fitted: Fit
    present: Fit

    @property
    def reasons_to_refit(self) -> list[str]:
        fitted, present, share = self.fitted, self.present, self.appended / self.items
        reasons = {
            f"{share:.0%} of the items are newer than it": share > MAX_APPENDED_SHARE,
            "its IDs describe the items less well than they did": present.misfit
            > MAX_MISFIT_GROWTH * fitted.misfit + 1e-3,
            "events have piled up on a few tokens": present.token_gini
            > fitted.token_gini + MAX_GINI_GROWTH,
        }
        return [reason for reason, holds in reasons.items() if holds]
