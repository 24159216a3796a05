"""Train from data frames, with no workspace."""

import logging
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairsid.data.checks import write_default_suites
from fairsid.data.reading.id_files import IdSource
from fairsid.data.reading.inputs import Source, read_inputs
from fairsid.errors import InputError
from fairsid.flow.early_checks import check_settings_against
from fairsid.overrides import apply_overrides
from fairsid.progress import showing_log
from fairsid.recommend.recommender import Recommender
from fairsid.recommend.rows import Rows
from fairsid.stages import run_stage
from fairsid.stages.validate import validate
from fairsid.store.amendments import Amendments
from fairsid.store.bundle import Bundle
from fairsid.workspace.settings import PipelineSettings, flatten
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace

ONLY_IN_A_WORKSPACE = (
    *(
        "data.events",
        "data.items",
        "data.impressions",
        "data.users",
        "data.ids",
        "retrain.warm_start",
        "retrain.max_epochs",
    ),
    *("launch.", "intake.", "gate.", "registry.", "serve."),
)

logger = logging.getLogger(__name__)


def fit(
    events: "Source | str | None",
    items: "Source | str | None" = None,
    impressions: "Source | str | None" = None,
    settings: Mapping[str, Any] | None = None,
    users: "Source | str | None" = None,
    ids: IdSource | str | None = None,
) -> Recommender:
    """Run the stages of `fairsid run` in this process. Inputs are data frames or paths.

    settings: as in params.yaml, nested or dotted: `{"split.method": "leave_last_out"}`.
    ids: Semantic IDs that were made elsewhere: an index file, or a dict from item ids to tokens.
    """
    given = dict(settings or {})
    rows = given.pop("rows", {})
    overrides = flatten(given) | {"rows": rows}
    if unused := [key for key in overrides if key.startswith(ONLY_IN_A_WORKSPACE)]:
        raise InputError(f"{', '.join(unused)}: only a workspace uses this.")
    ids = Path(ids) if isinstance(ids, str) else ids
    if ids is not None:  # So that the settings which they overrule are refused.
        overrides["data.ids"] = str(ids.absolute()) if isinstance(ids, Path) else "a dict"
    checked = apply_overrides(PipelineSettings, {}, overrides)
    events, items, impressions, users = (
        Path(source) if isinstance(source, str) else source
        for source in (events, items, impressions, users)
    )
    inputs = read_inputs(events, items, impressions, checked.data, users, ids)
    with showing_log(), TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch), checked)
        write_default_suites(workspace.expectations)
        validate(inputs, workspace, workspace.output("validate"))
        del inputs  # A large log's would add to every stage's memory.
        check_settings_against(workspace.dataset, checked)
        for number, stage in enumerate(STAGES[1:], 2):
            logger.info("Stage %d of %d: %s", number, len(STAGES), stage)
            run_stage(workspace, stage)
        bundle = Bundle.load(workspace.bundle, workspace.device)
        snapshot = workspace.snapshot()
        snapshot = snapshot.with_carts(snapshot.carts)  # Now, so that the dataset can be freed.
        sold_out = Amendments(delisted=workspace.dataset.sold_out)
        return Recommender(bundle, snapshot, amendments=sold_out, rows=Rows(checked.rows))
