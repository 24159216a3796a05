"""What follows the stages: register, gate and promote."""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel
from scmrepo.exceptions import SCMError
from scmrepo.git import Git

from fairsid.audit.gate import judge
from fairsid.audit.results import Verdict
from fairsid.recommend.recommender import Recommender
from fairsid.registry.registry import open_registry
from fairsid.stages.code_hashes import remembered_hashes
from fairsid.store.bundle import Bundle, BundleFacts
from fairsid.store.manifest import is_sound
from fairsid.store.snapshot import Snapshot
from fairsid.workspace.settings import flatten
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


class Outcome(BaseModel):
    version: int
    verdict: Verdict
    promoted: bool  # Whether it is the champion now.
    summary: str


def register(workspace: Workspace, bundle: Path | None = None) -> int:
    """bundle: by default, the one that the stages made."""
    facts = BundleFacts.load(bundle := bundle or workspace.bundle)
    parameters = flatten(facts.settings) | flatten({"hashes": facts.data.hashes})
    origin = {"fairsid": facts.fairsid_version} | flatten(
        {"code": remembered_hashes(workspace.scratch)}
    )
    origin |= {"baseline": facts.baseline} if facts.baseline else {}
    with suppress(SCMError, KeyError), Git(str(workspace.root)) as git:  # Either: no commit yet.
        origin["commit"] = git.get_rev()
    if facts.lineage and (reasons := facts.lineage.reasons_to_refit):
        logger.warning(
            "Fit the tokenizer afresh with `fairsid run --cold`: %s.", "; ".join(reasons)
        )
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        return registry.register(bundle, parameters, origin)


def as_audited(workspace: Workspace, version: int, snapshot: Snapshot) -> Recommender:
    bundle = Bundle.load(workspace.store.bundle(version), workspace.device, audited=True)
    return Recommender(bundle, snapshot, version)


def gate(workspace: Workspace, version: int) -> Verdict:
    """Judge a version on this run's test window. The champion is not judged again."""
    with open_registry(workspace.store, workspace.settings.registry):
        champion = workspace.store.champion()
    if version == champion:
        return Verdict(approved=True, reasons=["It is the champion already."], rival=champion)
    snapshot = workspace.snapshot()
    sound = champion is not None and is_sound(workspace.store.bundle(champion))
    theirs = as_audited(workspace, champion, snapshot) if champion and sound else None
    ours = as_audited(workspace, version, snapshot)
    verdict = judge(ours, theirs, workspace.dataset, workspace.settings.gate)
    if champion and not sound:
        verdict.rival = champion
        verdict.reasons.append(f"Not compared with the champion: version {champion} is unreadable.")
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        registry.record_verdict(version, verdict)
    return verdict


def promote(workspace: Workspace, version: int, verdict: Verdict) -> Outcome:
    """Unless the gate or a person stands against it."""
    with open_registry(workspace.store, workspace.settings.registry) as registry:
        champion, pause = workspace.store.champion(), registry.log.pause
        waits = {
            "a person has replaced it before": version in registry.log.withdrawn,
            "a rollback has paused promotion until `fairsid models resume`": pause is not None,
            "the champion changed while it was judged": champion != verdict.rival,
            "gate.approval asks for a person's": workspace.settings.gate.approval,
        }
        hold = next((reason for reason, holds in waits.items() if holds), None)
        if verdict.approved and not hold:
            registry.promote(version, "The gate approved it.", automatic=True)
        promoted = workspace.store.champion() == version
    summary = "is the champion" if promoted else "was rejected"
    if verdict.approved and not promoted:
        summary = f"passed the gate, and is held: {hold}"
    summary = f"Version {version} {summary}."
    logger.info("%s", summary)
    return Outcome(version=version, verdict=verdict, promoted=promoted, summary=summary)
