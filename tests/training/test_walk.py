"""Under a split by time, nothing that scores a request has seen what came after it."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from fairsid.data.checks import write_default_suites
from fairsid.data.events import Part
from fairsid.data.reading.inputs import read_inputs
from fairsid.id_index import rows_in
from fairsid.overrides import apply_overrides
from fairsid.ranking.features import DEFAULT_GROUPS, features_of
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import keys_of
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.state import State, Vocabulary
from fairsid.stages import run_stage
from fairsid.stages.validate import validate
from fairsid.store.store import copy_of
from fairsid.training.examples import Sampler
from fairsid.workspace.parent import pin_parent, warm_parent
from fairsid.workspace.settings import PipelineSettings
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace


@pytest.fixture(scope="module")
def log(shop):
    """With no catalogue, so that vectors come from co-occurrence and items arrive over time."""
    return shop["events"].to_pandas().query("user_id < 'U0300'").reset_index(drop=True)


def run(folder, log, quick, last, parent=None):
    workspace = Workspace(
        folder, apply_overrides(PipelineSettings, {}, quick | {"train.max_epochs": 2})
    )
    shutil.rmtree(folder, ignore_errors=True)
    write_default_suites(workspace.expectations)
    validate(
        read_inputs(log, None, None, workspace.settings.data),
        workspace,
        workspace.output("validate"),
    )
    if parent:
        workspace.store.write_bundle(1, copy_of(parent))
        workspace.store.set_champion(1)
    pin_parent(workspace, workspace.dataset.facts, cold=False)
    for stage in STAGES[1 : STAGES.index(last) + 1]:
        run_stage(workspace, stage)
    return workspace


def features_until(moment, item_ids, monkeypatch, train):
    """Of requests up to the moment, with the generator and the counts that training gave them."""
    tables, examples = [], Sampler.examples

    def watched(self, generator, requests, *others):
        dataset, early = self.dataset, requests[requests.time <= moment]
        items = np.sort(rows_in(item_ids, dataset.items["item_id"]))
        for rows, activity in dataset.periods(early.time):
            state = State(generator, activity, Vocabulary.of_dataset(dataset))
            profiles = Profiles(state, dataset.queries(early[rows[:100]]))
            pairs = Pairs(profiles, keys_of(np.arange(len(profiles))[:, None], items).ravel())
            tables.append(np.array(list(features_of(pairs, DEFAULT_GROUPS).values()), "f"))
        return examples(self, generator, requests, *others)

    with monkeypatch.context() as patch:
        patch.setattr(Sampler, "examples", watched)
        workspace = train()
    return np.concatenate(tables, 1), workspace


@pytest.mark.parametrize(("warm", "share"), [(False, 0.72), (True, 0.83)])
def test_no_feature_of_a_request_changes_when_later_events_do(
    log, quick, tmp_path, monkeypatch, warm, share
):
    # The parent's test window, and some of its validation, lie in the child's validation.
    parent = (
        run(tmp_path / "parent", log[: int(0.9 * len(log))], quick, "audit").bundle
        if warm
        else None
    )
    cut = int(share * len(log))
    changed, moment = log.copy(), log.timestamp[cut - 1].value // 10**6
    later = log.item_id[cut:].to_numpy()[::-1].copy()
    later[::5] = [f"unheard-of-{n}" for n in range(len(later[::5]))]
    changed.loc[cut:, "item_id"] = later
    known = pa.array(log.item_id[:cut].value_counts().index[::9].tolist())

    def features(events):
        other = (
            run(tmp_path / "other", events[: int(0.9 * len(log))], quick, "audit").bundle
            if warm and events is changed
            else parent
        )
        return features_until(
            moment, known, monkeypatch, lambda: run(tmp_path / "run", events, quick, "rank", other)
        )

    (first, _), (second, workspace) = features(log), features(changed)
    assert (warm_parent(workspace) is not None) == warm
    assert first.shape[1] > 50 * len(known)
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_one_step_later_the_test_window_validates_and_users_keep_their_half(dataset):
    before, after = dataset.events, dataset.one_step_later().events
    assert ((after.part == Part.TRAIN) == (before.part != Part.TEST)).all()
    assert not set(after.user[after.part == Part.TUNE]) & set(before.user[before.part == Part.FIT])
    assert not set(after.user[after.part == Part.FIT]) & set(before.user[before.part == Part.TUNE])
