"""The requests that say when the generator's training stops."""

from collections.abc import Callable

import numpy as np
import torch

from fairsid.audit.metrics import ndcg
from fairsid.data.dataset import Dataset
from fairsid.data.events import Part, Requests
from fairsid.model.frequency import Correction
from fairsid.model.generator import Generator
from fairsid.model.network import GenerativeModel
from fairsid.ragged import Array
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import best_of_each_row
from fairsid.ranking.lists import batches
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.settings import RecommendSettings
from fairsid.ranking.sources.learnt import generated
from fairsid.ranking.sources.search import Search
from fairsid.ranking.state import State, Vocabulary

MAX_REQUESTS = 8000
DEPTH = 30  # The choice of epoch rests on more hits with a longer list.


class Stopping:
    """The generator is judged on items that are new to the user. Counts find the others."""

    def __init__(self, dataset: Dataset, settings: RecommendSettings) -> None:
        self.dataset, self.requests = dataset, _requests(dataset).sample(MAX_REQUESTS)
        self.policy = settings.policy(True, {}).model_copy(update={"beam_width": DEPTH})
        self.activity = dataset.activity_before(dataset.refreshes[0])
        self.vocabulary = Vocabulary.of_dataset(dataset)

    def lists(self, model: GenerativeModel, learnt: Correction | None = None) -> Array:
        """A learnt correction is put back, or the first epoch to learn it would look worse."""
        generator = Generator(model, fills_cold_items=False)
        state, queries = (
            State(generator, self.activity, self.vocabulary),
            self.dataset.queries(self.requests),
        )
        counts, lists = model.items.counts, np.full((len(queries), DEPTH), -1)
        undone = (learnt or Correction()).of_items(counts, counts).cpu().numpy()
        with torch.no_grad():
            for rows in batches(np.arange(len(queries))):
                profiles = Profiles(state, queries[rows])
                search = Search(profiles, queries.histories[rows].last(0), None, self.policy)
                pairs = Pairs(
                    profiles, np.sort(generated(search, DEPTH * (2 if undone.any() else 1)))
                )
                scores = pairs.dots(generator.units, profiles.dense)[0] + undone[pairs.items]
                best, ranks = best_of_each_row(pairs.rows, scores, DEPTH)
                lists[rows[pairs.rows[best]], ranks] = pairs.items[best]
        return lists

    def quality(self, model: GenerativeModel, learnt: Correction | None = None) -> float:
        return float(ndcg(self.lists(model, learnt), self.requests.targets).mean())

    def judge(
        self, whole: Callable[[GenerativeModel], GenerativeModel], learnt: Correction | None
    ) -> Callable[[GenerativeModel], float]:
        """whole: puts a model in training on the whole catalogue."""
        return lambda model: self.quality(whole(model), learnt)


def _requests(dataset: Dataset) -> Requests:
    """The earliest window's, so that no window that the ranker learns from has a say."""
    if len(starts := dataset.facts.window_starts) > 2:
        requests = dataset.events.requests(Part.TRAIN, starts[0]).within(*starts[:2])
        if len(returning := requests.with_history()):
            return returning
    return dataset.requests(Part.TUNE)
