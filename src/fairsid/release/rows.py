"""Send the named rows of params.yaml to the Bentos, which have no such file."""

from fairsid.recommend.rows import ROWS_FILE, Rows
from fairsid.release.package import repackage
from fairsid.release.writer import claim
from fairsid.store.location import Location
from fairsid.store.lock import writing
from fairsid.workspace.workspace import Workspace


def publish_rows(workspace: Workspace, rows: Rows) -> None:
    """Replicas follow `serve.snapshots`, and the newest Bento is built again."""
    if address := workspace.serve_settings.snapshots:
        with writing(workspace.store):
            claim(workspace, location := Location(address))
            location.write(ROWS_FILE, rows.as_json())
    repackage(workspace)
