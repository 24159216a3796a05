"""A setting that could not take effect is an error, never ignored."""

from fairsid.data.reading.fields import roles
from fairsid.data.reading.reading import Reading
from fairsid.data.reading.settings import NO_COLUMN
from fairsid.errors import InputError


def refuse_unused_settings(reading: Reading) -> None:
    settings, tables = reading.settings, reading.columns
    found = {role for mapping in tables.values() for role in mapping}
    took_effect = {
        **{r.setting: r.name in found for r in vars(roles).values() if isinstance(r, roles.Role)},
        **dict.fromkeys(("event_types", "min_rating"), "events" in tables),
        **dict.fromkeys(("outcome_columns", "context_columns"), "impressions" in tables),
        **dict.fromkeys(("catalogue_id_column", "text_columns"), "items" in tables),
        **dict.fromkeys(("columns", "catalogue_columns", "query", "catalogue_query"), False),
        "attribute_columns": "items" in tables,
        "time_zone": settings.time_zone == "UTC" or bool(found & {"timestamp", "year"}),
    }
    faults = [
        f"data.{name} has no effect with these files and settings. Remove it."
        for name, did in took_effect.items()
        if not (did or name in reading.applied or getattr(settings, name) in (None, [], NO_COLUMN))
    ]
    if settings.time_format is not None and "time_format" not in reading.applied:
        faults.append(
            f'data.time_format is "{settings.time_format}", and no time is written that way.\n'
            "Correct it, or remove it."
        )
    if faults:
        raise InputError("\n".join(faults))
