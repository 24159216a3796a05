"""The roles that a column can play, and the names that it usually has in each."""

from dataclasses import dataclass

_ID = "(id|no|nr|num|number|key|code|uuid)"
_USER = "(user|customer|cust|client|member|reviewer|shopper|buyer|household|reader|viewer)"
_ITEM = "(item|product|prod|article|sku|movie|film|book|song|track|video|game|content|news)"
DEED = "(event|order|invoice|purchase|transaction|trans|sale|review|rating|click|view|visit"
DEED += "|action|interaction|impression|request|log|create|creation)"
_WHEN = "(timestamp|datetime|time|date|ts|dt)(utc|ms|s|millis|unix)?"
_ORDER = "(order|invoice|basket|transaction|receipt)"
PRICE = "(unit|list|sale|retail|regular|item|product)?(price|cost)(usd|eur|gbp|amount)?"
OUTCOMES = "(is|was|has)?(purchased?|bought|buy|ordered|conver(sion|ted)|(add(ed)?to)?cart|liked?"
OUTCOMES += "|saved?|shared?|favou?rited?|watched|completed?|subscribed?)"
CONTEXTS = "(device|platform|os|browser|surface|placement|page|widget|layout|channel|country"
CONTEXTS += "|locale|context)(type|category|name)?"


@dataclass(frozen=True)
class UsualNames:
    spellings: tuple[str, ...]  # Patterns of folded names, the surest first.

    @property
    def pattern(self) -> str:
        return "|".join(self.spellings)


@dataclass(frozen=True)
class Role(UsualNames):
    name: str
    setting: str  # The field of DataSettings that names another column.


def _role(name: str, setting: str, *spellings: str) -> Role:
    return Role((name.replace("_", ""), *spellings), name, f"{setting}_column")


USER = _role(
    "user_id",
    "user",
    f"{_USER}{_ID}|uid",
    f"{_USER}|(visitor|account|profile|person|distinct){_ID}?|userpseudoid",
    f"{_USER}name",
)
ANONYMOUS = _role(
    "anonymous_id", "anonymous", f"userpseudoid|domainuserid|(anon|cookie){_ID}", f"visitor{_ID}"
)
ITEM = _role(
    "item_id",
    "item",
    "parentasin",
    f"({_ITEM}|stock|business|app|recipe|anime|listing){_ID}|(product|item)?sku|asin|isbn|iid",
    f"{_ITEM}|ean|upc|gtin|artistid",
)
ITEM_LISTS = f"({_ITEM}{_ID}?|asin)s"
# In a catalogue, a bare "product" or "content" beside an "id" is text.
ITEM_CODES = (*ITEM.spellings[:-1], "id")
CATALOGUE_ID = Role(
    (*ITEM_CODES, "variant(id|sku)", ITEM.spellings[-1]), "item_id", "catalogue_id_column"
)
TIME = _role(
    "timestamp",
    "time",
    f"unix(review)?{_WHEN}|epoch(ms|s)?",
    f"{DEED}?(timestamp|datetime|ts)(utc|ms|s|millis|unix)?",
    f"{DEED}?{_WHEN}|(creat|occurr|order|purchas|click|view|rat|review|plac)ed(at|on)|tdat",
)
SESSION = _role("session_id", "session", f"(user)?(session|visit){_ID}|(user)?session|sid")
ORDER = _role("order_id", "order", f"{_ORDER}{_ID}|invoice|basket")
TYPE = _role(
    "event_type",
    "type",
    "(event|action|behaviou?r|interaction|activity)(type|name)?|transactiontype",
    "type",
)
RATING = _role("rating", "rating", "overall|stars?|(star|user|book|review)rating", "score")
STATUS = _role(
    "status", "status", "(order|financial|payment|fulfill?ment|transaction)?status|orderstate"
)
QUANTITY = _role("quantity", "quantity", "qty|units")
REQUEST = _role(
    "request_id", "request", f"(request|req|list|slate|query|search|ranking){_ID}?", "impressionid"
)
POSITION = _role("position", "position", "pos|rank|slot|(item|list|display)(position|rank)")
CLICK = _role("click", "click", "(is|was|has)?click(ed|s)?", "label")
SCORE = UsualNames(("score", "(raw|model)score|logit", "pred(iction|icted)?|prob(ability)?|p"))
LABEL = UsualNames(("label", "outcome|target|y", *CLICK.spellings, OUTCOMES))
TITLE = _role(
    "title", "title", f"{_ITEM}(title|name)", "name|headline", f"{_ITEM}?(description|desc)"
)
ITEM_GROUP = _role("item_group_id", "item_group", "parentid", "parentsku", "(url)?handle")
AVAILABLE = _role(
    "available",
    "available",
    *("availability", "isavailable", "(is)?instock", "stockstatus"),
    *("stock", "stock(level|count|qty|quantity)", "inventory"),
)
VECTOR = _role("vector", "vector", "(item|text)?(vector|embedding|emb|vec)s?")
