"""A setting that could not take effect is an error, never ignored."""

from fairsid.data.reading.fields import roles
from fairsid.data.reading.reading import Reading
from fairsid.data.reading.settings import NO_COLUMN
from fairsid.errors import InputError

_NEEDED_TABLE = {
    "events": ("event_types", "min_rating"),
    "impressions": ("outcome_columns", "context_columns"),
    "items": ("text_columns", "attribute_columns"),
}


def refuse_unused_settings(reading: Reading) -> None:
    settings = reading.settings
    for kind, names in _NEEDED_TABLE.items():
        for name in names:
            if kind not in reading.columns and getattr(settings, name) not in (None, []):
                raise InputError(f"data.{name} has no effect with no {kind} file. Remove it.")
    for role in vars(roles).values():
        if isinstance(role, roles.Role) and getattr(settings, role.setting) not in (
            None,
            NO_COLUMN,
        ):
            kinds = ["items"] if role is roles.CATALOGUE_ID else list(reading.columns)
            if not any(role.name in reading.columns.get(kind, {}) for kind in kinds):
                raise InputError(
                    f"data.{role.setting} has no effect with these files and settings. Remove it."
                )
    if settings.time_format is not None and not reading.time_format_users:
        raise InputError(
            f'data.time_format is "{settings.time_format}", and no time is written that way.\n'
            "Correct it, or remove it."
        )
    has_times = any("timestamp" in mapping for mapping in reading.columns.values())
    if settings.time_zone != "UTC" and not has_times:
        raise InputError("data.time_zone has no effect with no time column. Remove it.")
