"""The service's own lists and their clicks, as a run's impressions."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.events import Part
from fairsid.data.posted import has_only_dates
from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import Inputs
from fairsid.errors import InputError
from fairsid.experiment.join import impressions
from fairsid.workspace.forgotten import Forgotten
from fairsid.workspace.live.service import exposure_files, without_users
from fairsid.workspace.workspace import Workspace

MIN_CLICKS = 100  # In the training windows, in each half of validation, and in the test window.

logger = logging.getLogger(__name__)


def served_impressions(workspace: Workspace, inputs: Inputs) -> pa.Table | None:
    """None unless they are enough to learn from, so that a young log never stops a run."""
    settings = workspace.settings
    if inputs.impressions is not None or not settings.serve.learn_from_exposure:
        return None
    files = exposure_files(workspace, settings.serve.event_days)
    if not (files and inputs.summary.has_times) or has_only_dates(inputs.events["time"].to_numpy()):
        return None
    shown = without_users(impressions(files, inputs.events), Forgotten(workspace.root))
    shown = shown.filter(pc.is_in(shown["item_id"], inputs.items["item_id"]))
    if (fewest := _fewest_cases(workspace, inputs, shown)) < MIN_CLICKS:
        logger.info(
            "The exposure log gives no impressions yet: a part of the split has %d clicks, "
            "and each needs %d.",
            *(fewest, MIN_CLICKS),
        )
        return None
    return shown


def with_impressions(inputs: Inputs, shown: pa.Table) -> Inputs:
    note = "The impressions are the service's own lists, joined to the events that followed."
    changes = {"impressions": len(shown), "outcomes": ["click"]}
    summary = inputs.summary.model_copy(update=changes | {"notes": [*inputs.summary.notes, note]})
    return replace(inputs, impressions=shown, summary=summary)


def _fewest_cases(workspace: Workspace, inputs: Inputs, shown: pa.Table) -> int:
    if not len(shown):
        return 0
    settings = workspace.settings
    try:
        split = prepare(with_impressions(inputs, shown), settings.split, settings.objective)
    except InputError:  # A window has none.
        return 0
    assert split.impressions is not None
    cases = 2 * split.impressions["part"].to_numpy() + split.impressions["outcome:click"].to_numpy()
    return int(np.bincount(cases, minlength=2 * len(Part)).min())
