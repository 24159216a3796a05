"""Fit the tokenizer on the items that have training events, and give every item its ID."""

from pathlib import Path

import torch

from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.fitting import fit_tokenizer
from fairsid.tokenizer.vectors import ItemVectors


def run(workspace: Workspace, output: Path) -> None:
    dataset, vectors = workspace.before_test, ItemVectors.load(workspace.vectors).values
    vectors = vectors[: len(dataset.items)]
    trained = vectors[: dataset.facts.trained_items]
    tokenizer = fit_tokenizer(trained, workspace.settings.tokenize, workspace.device)
    tokenizer.save(output / "tokenizer.safetensors")
    tokenizer.code(vectors, torch.tensor(dataset.item_counts())).save(output / "items.safetensors")
