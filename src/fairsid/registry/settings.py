"""The `registry:` section of params.yaml. It stands apart, since MLflow is slow to import."""

from pydantic import Field

from fairsid.settings import Settings


class RegistrySettings(Settings):
    uri: str | None = Field(
        None,
        pattern=r"^https?://[^@]+$",
        description="An MLflow server, which then keeps the bundles too. null: a local database.",
    )
    name: str = Field(
        "fairsid",
        pattern=r"^[\w][\w .-]{0,99}$",
        description="The registered model. Workspaces with one server and name share versions.",
    )
