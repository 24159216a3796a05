"""Read, check and split the inputs."""

import logging
from pathlib import Path

from fairsid.data.findings import DataFindings
from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import Inputs
from fairsid.workspace.live.checker import check
from fairsid.workspace.memory import check_memory
from fairsid.workspace.sources import tracked_copies
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


def run(workspace: Workspace, output: Path) -> None:
    validate(tracked_copies(workspace).read(), workspace, output)


def validate(inputs: Inputs, workspace: Workspace, output: Path) -> None:
    checks = check(inputs, workspace.expectations)
    for note in inputs.summary.notes:
        logger.info("%s", note)
    for result in checks:
        if not result.passed:
            logger.warning(
                'The check "%s" failed on %s: %s.', result.description, result.table, result.detail
            )
    dataset = prepare(inputs, workspace.settings.split, workspace.settings.objective)
    check_memory(dataset, workspace.settings)
    parts = ", ".join(f"{part} {count:,}" for part, count in dataset.facts.events.items())
    logger.info("Events by part: %s.", parts)
    if dataset.facts.objective:
        logger.info("Predicting %s. `objective` changes that.", ", ".join(dataset.facts.objective))

    (output / "dataset").mkdir(parents=True, exist_ok=True)
    dataset.save(output / "dataset")
    # The findings go into the bundle, which must name no user.
    findings = DataFindings(
        reading=inputs.summary.model_copy(update={"sample": [], "robots": []}), checks=checks
    )
    (output / "findings.json").write_text(findings.model_dump_json(indent=2), "utf-8")
