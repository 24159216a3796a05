"""Give each item a vector."""

from pathlib import Path

from fairsid.tokenizer.embed import embed_items
from fairsid.training.warm import inherited_vectors
from fairsid.workspace.parent import pinned_parent
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    dataset, parent = workspace.dataset, pinned_parent(workspace)
    inherited = inherited_vectors(parent.bundle, dataset) if parent else None
    vectors = embed_items(
        dataset, workspace.settings.embed, workspace.text_cache, workspace.device, inherited
    )
    vectors.save(workspace.vectors)
