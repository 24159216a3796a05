"""Give every item its ID: by the parent's tokenizer, or by one fitted on the trained items."""

import logging
from pathlib import Path

import torch

from fairsid.tokenizer.fitting import fit_tokenizer
from fairsid.tokenizer.vectors import ItemVectors
from fairsid.training.warm import inherited_items
from fairsid.workspace.parent import pinned_parent
from fairsid.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


def run(workspace: Workspace, output: Path) -> None:
    dataset, vectors = workspace.before_test, ItemVectors.load(workspace.vectors)
    parent = pinned_parent(workspace)
    if parent and (items := inherited_items(parent.bundle, dataset, vectors)):
        logger.info("Going on from version %d. Its items keep their IDs.", parent.version)
        tokenizer = parent.bundle.tokenizer
        workspace.warm_mark.touch()
    else:
        workspace.warm_mark.unlink(missing_ok=True)
        if parent:
            logger.info("Training from scratch, since the items' vectors are not the parent's.")
        trained = vectors.values[: dataset.facts.trained_items]
        tokenizer = fit_tokenizer(trained, workspace.settings.tokenize, workspace.device)
        counts = torch.tensor(dataset.first_events.item_counts(len(dataset.items)))
        items = tokenizer.code(vectors.values[: len(dataset.items)], counts)
    tokenizer.save(output / "tokenizer.safetensors")
    items.save(output / "items.safetensors")
