"""What follows the stages: register, refresh the snapshot, gate and promote."""

from fairsid.audit.gate import against_champion, decide
from fairsid.audit.results import Audit, Verdict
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

    comparisons, notes = Audit.load(store.bundle(version)).comparisons, []
    if champion is not None:
        ours, theirs = (
            Recommender.load(workspace.root, number, workspace.settings.device)
            for number in (version, champion)
        )
        if comparison := against_champion(ours, theirs, workspace.dataset):
            comparisons.append(comparison)
        else:
            notes.append(
                "Not compared with the champion: no test request is newer than its training."
            )
    verdict = decide(comparisons, workspace.settings.gate)
    verdict.reasons += notes
    registry.record_verdict(version, verdict)
    return verdict


def promote(workspace: Workspace, version: int) -> None:
    Registry(workspace.store).promote(version)
