"""Give each item a vector."""

from pathlib import Path

from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.embed import embed_items


def run(workspace: Workspace, output: Path) -> None:
    settings, cache = workspace.settings.embed, workspace.scratch / "text-vectors"
    embed_items(workspace.dataset, settings, cache, workspace.device).save(workspace.vectors)
