"""Lines of an order that are no goods: postage, fees and adjustments."""

from fairsid.data.reading.reading import Reading, literal, literals, quoted

# Of an id or a title, without its spaces and punctuation.
_CHARGED = (
    "bank|amazon|ebay|paypal|service|transaction|processing|payment|booking|card|cod|restocking"
    "|shipping|delivery|handling|freight|carriage|postage|packing|packaging"
)
_SPEED = "dotcom|nextday|standard|express|flatrate|free|international"
_PLAIN = (
    f"({_SPEED})?(({_CHARGED})(fee|charge|surcharge|cost)s?|postage((and)?pack(ag)?ing)?)"
    f"|({_SPEED})(shipping|carriage|delivery)|shipping((and)?handling|protection|insurance)?"
    "|salestax"
    "|(manual|price|stock|rounding|order|invoice)adjustments?|adjust(baddebt|mentby.*)"
    "|versandkosten|verzendkosten|fraisdeport|gastosdeenv.o"
)
# A film or a song may be called so. It takes an id that is unlike the others, too.
_PERHAPS = (
    r"manual|discount|samples|carriage|delivery|freight|adjust(ment)?s?|\w*commission"
    "|fees?|surcharge|tax|vat|tip|gratuity|coupon|rounding"
)
_ORDINARY_ID, _MIN_ORDINARY_SHARE = r"\d\d", 0.8


def drop_fees(reading: Reading, title: str) -> None:
    """From the catalogue, whose titles are this SQL, and from the logs and their counts."""
    ordinary = f"regexp_matches(item_id, '{_ORDINARY_ID}')"
    items = "events_items LEFT JOIN items USING (item_id)"

    def named(pattern: str) -> str:
        names = "item_id", title
        return " OR ".join(
            f"regexp_full_match(word({column}), {literal(pattern)})" for column in names
        )

    is_fee = named(_PLAIN)
    if reading.value(f"SELECT avg({ordinary}::INT) FROM events_items") >= _MIN_ORDINARY_SHARE:
        is_fee += f" OR regexp_matches(item_id, '\\pL') AND NOT {ordinary} AND ({named(_PERHAPS)})"
    found = reading.rows(
        f"SELECT item_id FROM {items} WHERE ({is_fee}) "
        f"AND item_id NOT IN {literals(reading.settings.keep_items)} ORDER BY n DESC, item_id"
    )
    fees = [item for (item,) in found]
    if not 0 < len(fees) < reading.value("SELECT count(*) FROM events_items"):
        return
    theirs = f"WHERE item_id IN {literals(fees)}"
    reading.rows(f"DELETE FROM items {theirs}")
    for log in reading.logs:
        reading.drop(log, "fee or postage", reading.value(f"DELETE FROM {log} {theirs}"))
        reading.rows(f"DELETE FROM {log}_items {theirs}")
        reading.rows(f"DELETE FROM {log}_users WHERE user_id NOT IN (SELECT user_id FROM {log})")
    reading.note(
        "events",
        f"Left out as fees, postage or adjustments: {quoted(fees)}. data.keep_items keeps one.",
    )
