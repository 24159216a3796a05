"""Split over-popular tokens."""

from pathlib import Path

from fairsid.pipeline.workspace import Workspace
from fairsid.tokenizer.rebalance import rebalance
from fairsid.tokenizer.tokenizer import CodedItems, Tokenizer


def run(workspace: Workspace, output: Path) -> None:
    tokenizer, items = rebalance(
        Tokenizer.load(workspace.output("tokenize") / "tokenizer.safetensors"),
        CodedItems.load(workspace.output("tokenize") / "items.safetensors"),
        workspace.settings.rebalance,
        workspace.settings.seed,
    )
    tokenizer.save(output / "tokenizer.safetensors")
    items.save(output / "items.safetensors")
