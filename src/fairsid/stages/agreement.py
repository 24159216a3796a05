"""Machines that train together add up gradients, which means nothing if their inputs differ."""

from fairsid.errors import InputError
from fairsid.stages.code_hashes import remembered_hashes
from fairsid.store.manifest import checksum
from fairsid.training.generator.workers import Workers
from fairsid.workspace.parent import read_pin
from fairsid.workspace.workspace import Workspace

INPUTS = {
    "train": ("validate/dataset", "tokenize"),
    "finetune": ("validate/dataset", "rebalance", "train"),
}


def require_agreement(workspace: Workspace, stage: str) -> None:
    if workspace.settings.launch.machines == 1:
        return
    grounds: dict[str, object] = {
        "the stage that is due": stage,
        "fairsid's code": remembered_hashes(workspace.scratch)[stage],
        "params.yaml": workspace.settings.of_the_model() | {"data": None},  # Paths may differ.
        "the parent": read_pin(workspace.root).version,
    }
    for name in INPUTS[stage]:
        files = sorted(path for path in workspace.output(name).rglob("*") if path.is_file())
        grounds[f"artifacts/{name}"] = list(map(checksum, files))
    everyone = Workers(workspace.device).gathered(grounds)
    for name, ours in grounds.items():
        if any(theirs.get(name) != ours for theirs in everyone):
            raise InputError(
                f"The machines differ in {name}.\n"
                "Give each the same fairsid, and a copy of the same workspace."
            )
