"""The last stage of `fairsid try`: balance a ranker, and measure it on validation requests."""

import sys
from pathlib import Path

from pydantic import BaseModel

from fairsid.audit.bootstrap import mean_interval
from fairsid.audit.exposure import Exposure
from fairsid.audit.metrics import gap, ndcg, recall, user_weights
from fairsid.data.events import Part
from fairsid.hardware import reproducible
from fairsid.ranking.replay import Replay, Trace
from fairsid.stages.outputs import POLICY, read_policy, validation_scorer
from fairsid.training.debias import MAX_REQUESTS, K, make_fair
from fairsid.workspace.workspace import Workspace

FIGURES = "validation.json"


class Figures(BaseModel):
    ndcg: float
    ndcg_low: float
    ndcg_high: float
    recall: float
    demand_gap: float
    requests: int


def measure(workspace: Workspace) -> Figures:
    """On the half of validation's users that the ranker was not fitted on."""
    dataset = workspace.before_test
    plain = read_policy(workspace.output("calibrate") / POLICY)
    scorer = validation_scorer(workspace, "rank", dataset, plain)
    scorer = scorer.under(make_fair(scorer, dataset, workspace.settings.debias))
    trace = Trace.spread(dataset, dataset.requests(Part.FIT), MAX_REQUESTS)
    lists, requests = Replay(scorer, dataset, trace, K).lists(K).items, trace.requests
    gains, weights = ndcg(lists, requests.targets), user_weights(requests.user)
    low, high = mean_interval(gains, requests.user)
    return Figures(
        ndcg=weights @ gains,
        ndcg_low=low,
        ndcg_high=high,
        recall=weights @ recall(lists, requests.targets),
        demand_gap=gap(weights @ Exposure.of(dataset, trace).surplus(lists)),
        requests=len(requests),
    )


if __name__ == "__main__":
    here = Workspace.open(".")
    with reproducible(here.settings.seed):
        Path(sys.argv[1]).write_text(measure(here).model_dump_json(indent=2))
