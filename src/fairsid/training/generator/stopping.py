"""The requests that say when the generator's training stops, and which epoch is kept."""

from collections.abc import Callable

import numpy as np
import torch

from fairsid.audit.metrics import K, gap, gini, group_shares, ndcg
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part, Requests
from fairsid.model.frequency import Correction
from fairsid.model.generator import Generator
from fairsid.model.network import GenerativeModel
from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import best_of_each_row, find, pairs_of
from fairsid.ranking.lists import batches
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.settings import RecommendSettings
from fairsid.ranking.sources.learnt import beam, generated
from fairsid.ranking.sources.search import Search
from fairsid.ranking.state import State, Vocabulary
from fairsid.training.generator.kinds import kind_of

MAX_REQUESTS = 8000
DEPTH = 30  # The choice of epoch rests on more hits with a longer list.
BEAM = 16  # A language model runs again for each prefix, so stage one judges on shorter lists.
NONE = Correction()


class Stopping:
    """The generator is judged on items that are new to the user. Counts find the others."""

    def __init__(self, dataset: Dataset, settings: RecommendSettings) -> None:
        self.dataset, self.requests = dataset, _requests(dataset).sample(MAX_REQUESTS)
        self.policy = settings.policy(True, {})
        self.activity = dataset.activity_before(dataset.refreshes[0])
        self.vocabulary = Vocabulary.of_dataset(dataset)

    @torch.no_grad()
    def lists(self, model: GenerativeModel, learnt: Correction = NONE, width: int = BEAM) -> Array:
        generator = Generator(model, fills_cold_items=False)
        state = State(generator, self.activity, self.vocabulary)
        queries = self.dataset.queries(self.requests)
        lists = np.full((len(queries), DEPTH), -1)
        # A language model pads a batch to its longest history.
        for rows in batches(np.argsort(queries.histories.lengths, kind="stable")):
            profiles = Profiles(state, queries[rows])
            search = Search(profiles, queries.histories[rows].last(0), None, self.policy)
            keys, scores = (
                _by_id(search, width) if kind_of(model).stands_alone else _by_cosine(search, learnt)
            )
            places, items = pairs_of(keys)
            best, ranks = best_of_each_row(places, scores, DEPTH)
            lists[rows[places[best]], ranks] = items[best]
        return lists

    def quality(self, model: GenerativeModel) -> float:
        return self._ndcg(self.lists(model))

    def by_exposure(
        self, start: GenerativeModel, tolerance: float, learnt: Correction
    ) -> Callable[[GenerativeModel], float]:
        """A judge that prefers the fairest model within this share of the start's NDCG.

        It is above 0 for those. The others rank below them, by their NDCG. A gain in NDCG counts
        where it passes the tolerance, so that it is not given up for a sliver of fairness.
        """
        # The pieces of a split token each take a beam, so a narrow one would overstate the cost.
        before = self._ndcg(self.lists(start, learnt, self.policy.beam_width))

        def judge(model: GenerativeModel) -> float:
            lists = self.lists(model, learnt, self.policy.beam_width)
            change = (self._ndcg(lists) - before) / max(before, 1e-9)
            if change < -tolerance:
                return change
            return 1 - self._unfairness(model, lists[:, :K], learnt) + max(0, change - tolerance)

        return judge

    def _ndcg(self, lists: Array) -> float:
        return float(ndcg(lists, self.requests.targets).mean())

    def _unfairness(self, model: GenerativeModel, lists: Array, learnt: Correction) -> float:
        """What the stage aims at: even tokens, or else fifths that are shown as they are chosen."""
        if learnt.strength and learnt.by_token:
            codes, tokens = model.items.codes.cpu().numpy(), model.items.origins.shape[1]
            shown = codes[lists[lists >= 0], : len(model.offsets)].T
            return float(np.mean([gini(np.bincount(its, minlength=tokens)) for its in shown]))
        fifths, targets = popularity_groups(self.activity.counts), self.requests.targets.pairs()[1]
        return float(gap(group_shares(lists, fifths) - group_shares(targets, fifths)))


def _by_id(search: Search, width: int) -> tuple[Array, Array]:
    keys, columns = beam(search, width)
    new = find(search.barred, keys) < 0
    return keys[new], columns["log_prob"][new]


def _by_cosine(search: Search, learnt: Correction) -> tuple[Array, Array]:
    """A learnt correction is put back, as it is for the ranker."""
    generator, profiles = search.state.generator, search.profiles
    pairs = Pairs(profiles, np.sort(generated(search, DEPTH * (2 if learnt.strength else 1))))
    counts = generator.model.items.counts[generator.tensor(pairs.items)]
    undone = learnt.of_items(counts, counts).cpu().numpy()
    return pairs.keys, pairs.dots(generator.unit_rows, profiles.dense) + undone


def _requests(dataset: Dataset) -> Requests:
    """The earliest window's, so that no window that the ranker learns from has a say."""
    if len(starts := dataset.facts.window_starts) > 2:
        requests = dataset.events.requests(Part.TRAIN, starts[0]).within(*starts[:2])
        if len(returning := requests.with_history()):
            return returning
    return dataset.requests(Part.TUNE)
