"""Give each item a vector."""

from pathlib import Path

from fairsid.pipeline.parent import pinned_parent
from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.embed import embed_items
from fairsid.training.warm import inherited_vectors


def run(workspace: Workspace, output: Path) -> None:
    dataset, parent = workspace.dataset, pinned_parent(workspace)
    inherited = inherited_vectors(parent.bundle, dataset) if parent else None
    vectors = embed_items(
        dataset, workspace.settings.embed, workspace.text_cache, workspace.device, inherited
    )
    vectors.save(workspace.vectors)
