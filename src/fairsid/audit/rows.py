"""Each kind of row beside its own simple rival. Both know only what came before the test."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from fairsid.audit.bootstrap import interval
from fairsid.audit.metrics import K, ndcg
from fairsid.audit.row_results import RowQuality
from fairsid.data.dataset import Dataset
from fairsid.data.events import NEVER, Part, Requests
from fairsid.data.histories import Histories
from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts.baskets import Baskets, opens_a_basket
from fairsid.ranking.carts.fitting import cut_baskets, fit_carts
from fairsid.ranking.keyed import keys_of, pairs_of
from fairsid.ranking.pages.audience import Audience
from fairsid.ranking.pages.pools import Visitors
from fairsid.ranking.pages.rules import ALIKE, APART, Rules
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.recommend.planning import Pagers, shared_restrictions
from fairsid.recommend.recommender import Recommender

NDCG = f"NDCG@{K}"
# A sample for each row, which grows with the log so that a small one's audit stays quick.
MIN_SAMPLE, MAX_SAMPLE, EVENTS_PER_SAMPLE, MIN_REQUESTS = 40, 600, 120, 10
CART_SIZE, SEARCH_RESULTS, VARIETY = 3, 50, 0.5
AUDIENCE_ITEMS, AUDIENCE_SHARE, USERS_PER_SAMPLE = 20, 0.1, 5
RECENT = 0.3  # The newest share of the events, in which a frequent customer is recent.


def audit_rows(recommender: Recommender, dataset: Dataset) -> list[RowQuality]:
    """recommender: on a snapshot of this dataset. A row with too few requests is left out."""
    trial = _Trial(recommender, dataset)
    rows = (*trial.lists(), *trial.carts(), *trial.audiences())
    return [row for row in rows if row]


def cosine_over_baskets(baskets: Ragged, carts: Ragged, demand: Array) -> Array:
    """[carts, K] the items with the highest sum of cosines with the cart's, and then in demand."""

    def matrix(rows: Ragged) -> sparse.csr_array:
        ones = np.ones(rows.lengths.sum(), "f")
        return sparse.csr_array((ones, rows.pairs()), (len(rows), len(demand)))

    held = matrix(baskets)
    units = held @ sparse.diags_array(held.sum(axis=0).clip(min=1) ** -0.5)
    shared, lists, ties = matrix(carts) @ units.T.tocsr(), [], 1e-6 * demand / demand.max()
    for row in range(len(carts)):
        scores = (shared[row : row + 1] @ units).toarray()[0] + ties
        scores[carts.row(row)] = -1
        lists.append(_best(scores, K))
    return np.array(lists)


class _Trial:
    def __init__(self, recommender: Recommender, dataset: Dataset) -> None:
        self.dataset, events, snapshot = dataset, dataset.events, recommender.snapshot
        self.start = [NEVER, *dataset.facts.window_starts][-1]
        self.known, activity = events[events.part != Part.TEST], dataset.activity_before(self.start)
        self.scorer = recommender.scorer.as_of(activity)
        carts = fit_carts(dataset, self.known, snapshot.vectors)
        self.users = np.unique(self.known.user)
        histories = self.known.histories(self.users)
        then = replace(snapshot, activity=activity, histories=histories).with_carts(carts)
        self.pagers = Pagers(self.scorer, recommender.bundle.calibrator, then)
        assert activity.unknown is not None
        self.mask, self.demand = ItemMask(~activity.unknown), self.scorer.state.demand
        self.size = int(np.clip(len(events) // EVENTS_PER_SAMPLE, MIN_SAMPLE, MAX_SAMPLE))
        self.random = np.random.default_rng(0)

    def lists(self) -> Iterator[RowQuality | None]:
        requests = self.dataset.requests(Part.TEST).sample(self.size)
        if len(requests) < MIN_REQUESTS:
            return
        visitors, seen = Visitors.of(self.dataset.queries(requests)), requests.histories
        pager, nothing = self.pagers.of(), seen.last(0)

        def listed(restrictions: Restrictions, rules: Rules) -> Array:
            return pager.pages(visitors, restrictions, rules).items

        wanted, own = keys_of(*requests.targets.pairs()), keys_of(*seen.pairs())
        fresh, again = (
            _rows(keep(wanted, own), len(seen)) for keep in (np.setdiff1d, np.intersect1d)
        )
        order = _best(self.demand * self.mask.allowed, K + seen.lengths.max())
        unbought = [order[~np.isin(order, seen.row(n))] for n in range(len(seen))]
        ours = listed(Restrictions.of_seen(seen, True, self.mask), Rules(K))
        yield _compare(
            "New to you", ours, "unbought best sellers", _table(unbought), fresh, requests
        )

        counted = (np.unique(seen.row(n), return_counts=True) for n in range(len(seen)))
        frequent = [items[np.lexsort((-self.demand[items], -counts))] for items, counts in counted]
        ours = listed(shared_restrictions(seen, nothing, True, self.mask), Rules(K, balanced=False))
        yield _compare(
            "Buy it again", ours, "the most often chosen", _table(frequent), again, requests
        )

        results = self._search_results(requests)
        by_demand = [items[np.argsort(-self.demand[items], kind="stable")] for items in results]
        allowed = Restrictions(Ragged.from_lists(results), np.ones(len(seen), bool))  # type: ignore[arg-type]
        ours, row = listed(allowed, Rules(K, balanced=False)), "A search result, reranked"
        yield _compare(
            row, ours, "best sellers first", _table(by_demand), requests.targets, requests
        )

        usual = Restrictions.of_seen(seen, self.scorer.policy.exclude_seen, self.mask)
        varied, plain = (listed(usual, Rules(K, variety=variety)) for variety in (VARIETY, 0))
        row, rival = f"Variety of {VARIETY}", "no variety"
        yield _compare(row, varied, rival, plain, requests.targets, requests)
        alike = map(self._share_alike, (varied, plain))
        yield _quality(row, "Share of items like a higher one", rival, *alike, users=requests.user)

    def carts(self) -> Iterator[RowQuality | None]:
        events, has_times = self.dataset.events, self.dataset.facts.has_times
        (baskets, starts), earlier = (
            Baskets.of(events, has_times),
            Baskets.of(self.known, has_times),
        )
        pager = self.pagers.of(has_cart=True)
        for row, size, is_known in (
            ("A product page", 1, False),
            (f"A cart of {CART_SIZE}, anonymous", CART_SIZE, False),
            (f"A cart of {CART_SIZE}, with its user", CART_SIZE, True),
        ):
            usable = np.flatnonzero((events.part[starts] == Part.TEST) & (baskets.lengths > size))
            if len(chosen := self.random.permutation(usable)[: self.size]) < MIN_REQUESTS:
                continue
            carts, rests = cut_baskets(baskets[chosen], np.full(len(chosen), size), self.random)
            users, times = events.user[starts[chosen]], events.time[starts[chosen]]
            histories = replace(events.histories(users), ends=starts[chosen])
            requests = Requests(users, times, histories, rests)
            queries = self.dataset.queries(requests if is_known else requests.without_history())
            queries = queries if is_known else replace(queries, segments=0 * queries.segments - 1)
            seen = queries.histories if self.scorer.policy.exclude_seen else histories.last(0)
            barred = Restrictions.of_seen(carts.followed_by(seen), True, self.mask)
            ours = pager.pages(Visitors(queries, carts), barred, Rules(K)).items
            theirs = cosine_over_baskets(earlier.items, carts, self.demand)
            yield _compare(row, ours, "cosine over baskets", theirs, rests, requests)

    def audiences(self) -> Iterator[RowQuality | None]:
        """Only a split by time has a moment at which to write to everyone."""
        events, users = (
            self.dataset.events,
            self.users[: USERS_PER_SAMPLE * self.size],
        )
        if self.start == NEVER:
            return
        tested = events[(events.part == Part.TEST) & events.is_target & np.isin(events.user, users)]
        histories = self.known.histories(users)
        moments = Requests(users, np.full(len(users), self.start), histories, histories.last(0))
        queries = self.dataset.queries(moments)
        chosen, counts = np.unique(tested.item), self.scorer.state.activity.counts
        chosen = self.random.permutation(chosen[self.mask.allowed[chosen]])
        kinds = {"a new item": counts[chosen] == 0, "any item": counts[chosen] > 0}
        samples = {kind: chosen[holds][:AUDIENCE_ITEMS] for kind, holds in kinds.items()}
        if not len(items := np.sort(np.concatenate(list(samples.values())))):
            return
        scores, length = (
            Audience(self.scorer, queries).scores(items),
            round(AUDIENCE_SHARE * len(users)),
        )
        frequent = users[_best(_recent_visits(histories), length)]
        for kind, sample in samples.items():
            buyers = [np.unique(tested.user[tested.item == item]) for item in sample]
            told = (users[_best(its, length)] for its in scores.T[items.searchsorted(sample)])
            ours = np.array([np.isin(*both).mean() for both in zip(buyers, told, strict=True)])
            theirs = np.array([np.isin(its, frequent).mean() for its in buyers])
            measure = f"Share of its buyers in the top {AUDIENCE_SHARE:.0%} of users"
            rival = "the most frequent recent customers"
            yield _quality(f"The audience of {kind}", measure, rival, ours, theirs, users=sample)

    def _search_results(self, requests: Requests) -> list[Array]:
        """They stand in for a search: the items that are most like one that the user chose."""
        vectors, targets = self.scorer.state.vectors, requests.targets
        sought = targets.values[self.random.integers(targets.starts, targets.ends)]
        likeness = ((vectors @ vectors[item]).cpu().numpy() for item in sought.tolist())
        return [_best(its - 2 * ~self.mask.allowed, SEARCH_RESULTS) for its in likeness]

    def _share_alike(self, lists: Array) -> Array:
        vectors = self.scorer.state.vectors[lists].cpu().numpy() * (lists >= 0)[..., None]
        return (
            (np.tril(vectors @ vectors.transpose(0, 2, 1), -1) > (APART + ALIKE) / 2).any(2).mean(1)
        )


def _recent_visits(histories: Histories) -> Array:
    histories = histories.compact()
    recent = histories.times >= np.quantile(histories.times, 1 - RECENT)
    return np.bincount(histories.places()[0], recent & opens_a_basket(histories), len(histories))


def _best(scores: Array, count: int) -> Array:
    places = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return places[np.argsort(-scores[places], kind="stable")]


def _rows(keys: Array, count: int) -> Ragged:
    rows, items = pairs_of(keys)
    return Ragged.from_lengths(items, np.bincount(rows, minlength=count))


def _table(lists: list[Array]) -> Array:
    return np.array([np.append(items, np.full(K, -1))[:K] for items in lists])


def _compare(
    row: str, ours: Array, rival: str, theirs: Array, targets: Ragged, requests: Requests
) -> RowQuality | None:
    """On the requests that have a target of this kind."""
    kept = targets.lengths > 0
    gains = (ndcg(lists[kept], targets[kept]) for lists in (ours, theirs))
    return _quality(row, NDCG, rival, *gains, users=requests.user[kept])


def _quality(
    row: str, measure: str, rival: str, *figures: Array, users: Array
) -> RowQuality | None:
    if len(users) < MIN_REQUESTS:
        return None
    ours, theirs = figures
    low, high = interval(ours - theirs, users)
    return RowQuality(
        row=row,
        measure=measure,
        requests=len(users),
        ours=ours.mean(),
        rival=rival,
        theirs=theirs.mean(),
        low=low,
        high=high,
    )
