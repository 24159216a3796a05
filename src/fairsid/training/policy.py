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
    if not debias.correction("train").strength:
        weights = fit_weights(model, tuning)
    else:  # Weights fitted to a model that has learnt the correction would undo it.
        weights = parent.policy.weights if parent else fit_weights(first_stage, tuning)
    # A warm run corrects by the same events as its parent, which halves the search.
    if parent and parent.settings["debias"] == debias.model_dump():
        kind = parent.policy.correction
        debias = debias.model_copy(
            update={"frequencies": kind.frequencies} if kind.strength else {}
        )
    policy = tuning.plain_policy.model_copy(update={"weights": weights})
    return make_fair(policy, partial(tuning.lists, model), tuning, debias)
