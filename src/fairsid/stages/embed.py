"""Give each item a vector."""

from pathlib import Path

from fairsid.shards.cluster import Cluster
from fairsid.shards.work import Spread
from fairsid.tokenizer.embed import embed_items
from fairsid.training.warm import inherited_vectors
from fairsid.workspace.parent import pinned_parent
from fairsid.workspace.workspace import Workspace


def run(workspace: Workspace, output: Path) -> None:
    settings, dataset, parent = workspace.settings, workspace.dataset, pinned_parent(workspace)
    inherited = inherited_vectors(parent.bundle, dataset) if parent else None
    address = settings.launch.cluster
    spread: Spread = Cluster(address, settings.device) if address else map
    vectors = embed_items(
        dataset, settings.embed, workspace.text_cache, workspace.device, inherited, spread
    )
    vectors.save(workspace.vectors)
