"""Choose how a trained model is decoded: the score's weights, then the correction."""

from functools import partial

from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Policy
from fairsid.serving.bundle import BundleFacts
from fairsid.training.debias import DebiasSettings, make_fair
from fairsid.training.tuning import Tuning
from fairsid.training.weights import fit_weights


def choose_policy(
    model: GenerativeModel,
    first_stage: GenerativeModel,
    tuning: Tuning,
    debias: DebiasSettings,
    parent: BundleFacts | None,
) -> Policy:
    learnt = debias.correction("train").strength
    # Weights fitted to a model that has learnt the correction would undo it.
    if learnt and parent:
        fitted = parent.policy.model_dump(include={"together_scale", "together_damping"})
        fitted["weights"] = parent.policy.weights
    else:
        fitted = {"weights": fit_weights(first_stage if learnt else model, tuning)}
    # A warm run corrects by the same events as its parent, which halves the search.
    if parent and parent.settings["debias"] == debias.model_dump():
        kind = parent.policy.correction
        debias = debias.model_copy(
            update={"frequencies": kind.frequencies} if kind.strength else {}
        )
    policy = tuning.plain_policy.model_copy(update=fitted)
    return make_fair(policy, partial(tuning.lists, model), tuning, debias)
