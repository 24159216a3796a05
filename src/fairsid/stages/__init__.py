"""The DVC stages. Each loads files, calls the library and saves files."""

from importlib import import_module

from fairsid.errors import InputError
from fairsid.hardware import reproducible
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace


def run_stage(workspace: Workspace, stage: str) -> None:
    if stage not in STAGES:
        raise InputError(f'There is no stage "{stage}". Choose from {", ".join(STAGES)}.')
    # Imported first: some libraries draw random numbers as they load.
    module = import_module(f"{__name__}.{stage}")
    workspace.output(stage).mkdir(parents=True, exist_ok=True)
    workspace.unload_if_large()
    with reproducible(workspace.settings.seed):
        module.run(workspace, workspace.output(stage))
