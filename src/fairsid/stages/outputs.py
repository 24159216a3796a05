"""What the stages from `rank` on have left, put together for the next."""

from pathlib import Path

from fairsid import __version__
from fairsid.calibration.calibrator import Calibrator
from fairsid.data.dataset import Dataset
from fairsid.model.network import GenerativeModel
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.policy import Policy
from fairsid.ranking.ranker import Ranker
from fairsid.ranking.scorer import Scorer
from fairsid.store.bundle import Bundle, BundleFacts, Weights
from fairsid.tokenizer.tokenizer import Tokenizer
from fairsid.tokenizer.vectors import ItemVectors
from fairsid.workspace.workspace import Workspace

BEFORE_VALIDATION, POLICY, SERVED_POLICY = (
    "before-validation.safetensors",
    "policy.json",
    "served-policy.json",
)


def read_policy(path: Path) -> Policy:
    return Policy.model_validate_json(path.read_bytes())


def write_policy(policy: Policy, path: Path) -> None:
    path.write_text(policy.model_dump_json(indent=2), "utf-8")


def validation_scorer(workspace: Workspace, stage: str, dataset: Dataset, policy: Policy) -> Scorer:
    """The ranker that `rank` or `refit` has fitted, as of the start of its validation."""
    folder, device = workspace.output(stage), workspace.device
    model = GenerativeModel.load(folder / BEFORE_VALIDATION, device)
    ranker = Ranker.load(folder / "ranker.safetensors", device)
    return Scorer.on(dataset, model, ranker, policy, _appeal(folder))


def audited_bundle(workspace: Workspace, policy: Policy) -> Bundle:
    """What has not seen the test window. It has no audit yet."""
    ranked, device, dataset = workspace.output("rank"), workspace.device, workspace.dataset
    weights = Weights(
        GenerativeModel.load(ranked / "model.safetensors", device),
        Ranker.load(ranked / "ranker.safetensors", device),
        Calibrator.load(workspace.output("calibrate") / "calibrator.safetensors"),
        _appeal(ranked),
    )
    facts = BundleFacts(
        policy=policy,
        vector_space=ItemVectors.load(workspace.vectors).space,
        data=dataset.facts,
        settings=workspace.settings.of_the_model(),
        fairsid_version=__version__,
    )
    item_ids = dataset.items["item_id"].combine_chunks()[: len(weights.model.items)]
    tokenizer = Tokenizer.load(workspace.output("rebalance") / "tokenizer.safetensors")
    return Bundle(item_ids, weights, tokenizer, facts, {})


def _appeal(folder: Path) -> Appeal | None:
    return Appeal.load(path) if (path := folder / "appeal.safetensors").exists() else None
