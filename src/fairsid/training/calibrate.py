"""After the model is frozen: the ranking head, the final order, and the probabilities."""

import logging
from functools import partial

from pydantic import Field

from fairsid.audit.metrics import K, ndcg
from fairsid.calibration.calibrator import Calibrator
from fairsid.calibration.examples import NEXT_BASKET, held_out_logits, shown
from fairsid.calibration.fitting import shortage
from fairsid.calibration.overlap import MIN_OVERLAP, position_overlap
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part
from fairsid.errors import InputError
from fairsid.model.network import GenerativeModel
from fairsid.model.policy import Policy
from fairsid.model.ranking_head import RankingHead
from fairsid.model.replay import replay
from fairsid.settings import Settings
from fairsid.training.debias import DebiasSettings, make_fair
from fairsid.training.ranking_head import fit_ranking_head, two_heads
from fairsid.training.tuning import MAX_REQUESTS, Tuning
from fairsid.training.unseen import BARRED, with_bonus

DEPTH = 30  # With no impressions, the length of the lists that the layer is fitted on.

logger = logging.getLogger(__name__)


class CalibrateSettings(Settings):
    shrinkage: float = Field(
        1.0, gt=0, description="How hard each context's curve is pulled toward the shared one."
    )
    alpha: float = Field(
        0.01,
        gt=0,
        le=1,
        description="With impressions: the inference head's share of the ranking head's loss.",
    )


def calibrate(
    model: GenerativeModel,
    policy: Policy,
    tuning: Tuning,
    settings: CalibrateSettings,
    debias: DebiasSettings,
) -> tuple[Policy, RankingHead | None, Calibrator]:
    dataset, head, outcomes = tuning.dataset, None, None
    if dataset.impressions is None and settings.alpha != CalibrateSettings().alpha:
        raise InputError("calibrate.alpha has no effect with no impressions. Reset it.")
    if dataset.impressions is not None:
        outcomes = _learnable_outcomes(dataset)
        scorer = tuning.scorer(model, policy)
        head = fit_ranking_head(scorer, dataset, outcomes, two_heads(settings.alpha))
        if _reordering_wins(model, with_bonus(policy.at(0), BARRED), head, tuning):
            reordered = policy.model_copy(update={"reorder": True})
            lists_of = partial(tuning.lists, model, head=head)
            policy = make_fair(reordered, lists_of, tuning, debias)
    examples, logits = held_out_logits(tuning.scorer(model, policy, head), dataset, Part.FIT, DEPTH)
    labels = {name: examples.labels[name] for name in outcomes or examples.labels}
    if head is None and (problem := shortage(labels[NEXT_BASKET])):
        logger.warning("Treat the probabilities as guesses: in validation lists, %s.", problem)
    return policy, head, Calibrator.fit(logits, examples.contexts, labels, settings.shrinkage)


def _learnable_outcomes(dataset: Dataset) -> list[str]:
    """Those with enough cases in both halves of validation. The first, the click, has to be."""
    halves, learnable = [shown(dataset, part).labels for part in (Part.TUNE, Part.FIT)], []
    for name in dataset.facts.outcomes:
        problem = shortage(halves[0][name]) or shortage(halves[1][name])
        if problem is None:
            learnable.append(name)
        elif learnable:
            logger.warning('"%s" gets no probability: in half of validation, %s.', name, problem)
        else:
            raise InputError(
                f'The outcome "{name}" cannot be learnt: in half of the validation impressions, '
                f"{problem}.\nBring more impressions, or set data.impressions=null."
            )
    return learnable


def _reordering_wins(
    model: GenerativeModel, policy: Policy, head: RankingHead, tuning: Tuning
) -> bool:
    """On the half of validation that neither order was fitted on."""
    dataset = tuning.dataset
    if position_overlap(dataset) < MIN_OVERLAP:
        logger.warning("Items were hardly seen at different positions, so clicks reorder nothing.")
        return False
    requests = dataset.requests(Part.FIT).sample(MAX_REQUESTS)
    policies = policy, policy.model_copy(update={"reorder": True})
    plain, reordered = (
        ndcg(
            replay(tuning.scorer(model, its, head), dataset, requests, K).items, requests.targets
        ).mean()
        for its in policies
    )
    logger.info("Validation NDCG@10: %.4f, and %.4f in the ranking head's order.", plain, reordered)
    return bool(reordered > plain)
