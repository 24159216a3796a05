"""What follows the stages: register, refresh the snapshot, gate and promote."""

from fairsid.audit.gate import judge
from fairsid.audit.results import Verdict
from fairsid.pipeline.settings import flatten
from fairsid.pipeline.workspace import Workspace
from fairsid.registry.registry import Registry
from fairsid.serving.bundle import BundleFacts
from fairsid.serving.recommender import Recommender
from fairsid.serving.snapshot import Snapshot
from fairsid.tokenizer.vectors import ItemVectors


def refresh_snapshot(workspace: Workspace) -> None:
    snapshot = Snapshot.of(workspace.dataset, ItemVectors.load(workspace.vectors))
    workspace.store.set_snapshot(snapshot.save)


def register(workspace: Workspace) -> int:
    parameters = flatten(BundleFacts.load(workspace.bundle).settings)
    return Registry(workspace.store).register(workspace.bundle, parameters)


def gate(workspace: Workspace, version: int) -> Verdict:
    """Judge a version on the current snapshot. The champion is not judged again."""
    store, registry = workspace.store, Registry(workspace.store)
    champion = store.champion()
    if version == champion:
        return Verdict(approved=True, reasons=["It is the champion already."])
    if registry.describe(version).withdrawn:
        return Verdict(approved=False, reasons=["It was the champion, and was replaced by hand."])

    ours = Recommender.load(workspace.root, version, workspace.settings.device)
    theirs = (
        None
        if champion is None
        else Recommender.load(workspace.root, champion, workspace.settings.device)
    )
    verdict = judge(ours, theirs, workspace.dataset, workspace.settings.gate)
    registry.record_verdict(version, verdict)
    return verdict


def promote(workspace: Workspace, version: int) -> None:
    Registry(workspace.store).promote(version)
