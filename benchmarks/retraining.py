"""Replay a log's last months as successive runs, each warm-started and also trained from scratch.

python benchmarks/retraining.py FOLDER [--months 5]

Each model is scored on the month that follows its log, with its snapshot refreshed once.
Times are those of all the stages in one process, with the items' text already encoded.
"""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import files, parser

from fairsid.audit.evaluate import HeldOut
from fairsid.audit.gate import judge
from fairsid.audit.metrics import K
from fairsid.data.checks import write_default_suites
from fairsid.data.events import Part
from fairsid.data.prepare import prepare
from fairsid.data.reading.inputs import Inputs, read_inputs
from fairsid.hardware import CPU
from fairsid.id_index import rows_in
from fairsid.ranking.replay import Trace, replay
from fairsid.recommend.recommender import Recommender
from fairsid.stages import run_stage
from fairsid.stages.validate import validate
from fairsid.store.bundle import Bundle
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import copy_of
from fairsid.tokenizer.embed import embed_items
from fairsid.workspace.parent import pin_parent
from fairsid.workspace.settings import PipelineSettings
from fairsid.workspace.template import STAGES
from fairsid.workspace.workspace import Workspace

SETTINGS = PipelineSettings()


class Shop(Workspace):
    @property
    def text_cache(self) -> Path:
        return self.root.parents[1] / "text-vectors"


def run(folder: Path, inputs: Inputs, parent: Path | None) -> tuple[Path, float]:
    """The bundle, and the seconds that it took."""
    workspace, seconds = Shop(folder, SETTINGS), folder / "seconds"
    if not seconds.exists():
        shutil.rmtree(folder, ignore_errors=True)
        write_default_suites(workspace.expectations)
        start = time.perf_counter()
        validate(inputs, workspace, workspace.output("validate"))
        if parent:
            workspace.store.write_bundle(1, copy_of(parent))
            workspace.store.set_champion(1)
        pin_parent(workspace, workspace.dataset.facts, cold=False)
        for stage in STAGES[1:]:
            run_stage(Shop(folder, SETTINGS), stage)  # Anew, as each stage is in a real run.
        seconds.write_text(str(time.perf_counter() - start))
    return workspace.bundle, float(seconds.read_text())


def next_month(inputs: Inputs, start: int, cache: Path):
    """A function from a bundle to its figures on the requests from `start` on."""
    dataset = prepare(inputs, SETTINGS.split)
    part = np.where(dataset.events.time < start, Part.TRAIN, Part.TEST)
    facts = dataset.facts.model_copy(update={"window_starts": [start, start]})
    dataset = replace(dataset, events=replace(dataset.events, part=part), facts=facts)
    snapshot = Snapshot.of(dataset, embed_items(dataset, SETTINGS.embed, cache, CPU))
    requests = dataset.requests(Part.TEST)

    def score(bundle: Bundle) -> dict[str, float]:
        scorer = bundle.scorer_for(snapshot)
        lists, _, logits, visits = replay(scorer, dataset, requests, K)
        expected = sum(
            bundle.calibrator.in_situation(
                logits[rows].reshape(-1, 1), visits[rows].repeat(K), lists[rows].ravel(), then, ()
            ).sum()
            for rows, then in dataset.periods(requests.time)
        )
        hits = requests.targets.holds(lists).sum()
        found = HeldOut(dataset, Trace.of(dataset, requests)).quality(lists)
        return {"NDCG": found.ndcg, "demand gap": found.demand_gap, "O/E": hits / expected}

    return score


def changed_ids(parent: Bundle, child: Bundle) -> int:
    rows = rows_in(parent.item_ids, child.item_ids)
    before, after = parent.model.items.codes[rows >= 0], child.model.items.codes[rows[rows >= 0]]
    return int((before != after).any(1).sum())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--months", type=int, default=5)
    chosen = options.parse_args()
    everything = read_inputs(*files(chosen.folder), SETTINGS.data)
    times = everything.events["time"].to_numpy()
    last = pd.Timestamp(times[-1], unit="ms").normalize().replace(day=1)
    starts = pd.date_range(end=last, periods=chosen.months + 1, freq="MS")
    ends = [*(start.value // 10**6 for start in starts), times[-1] + 1]
    logs = [replace(everything, events=everything.events.filter(times < end)) for end in ends]
    home, cache = chosen.work / f"{chosen.folder.name}-months", chosen.work / "text-vectors"
    embed_items(prepare(everything, SETTINGS.split), SETTINGS.embed, cache, CPU)

    parent, rows = run(home / "cold-0", logs[0], None)[0], {}
    for month in range(1, len(starts)):
        warm, warm_seconds = run(home / f"warm-{month}", logs[month], parent)
        cold, cold_seconds = run(home / f"cold-{month}", logs[month], None)
        score = next_month(logs[month + 1], ends[month], cache)
        before, ours, fresh = (Bundle.load(its, CPU, audited=True) for its in (parent, warm, cold))
        found = {
            "warm": score(ours),
            "cold": score(fresh),
            "warm, refitted": score(Bundle.load(warm, CPU)),
            "cold, refitted": score(Bundle.load(cold, CPU)),
        }
        workspace = Shop(warm.parents[2], SETTINGS)
        rivals = (Recommender(its, workspace.snapshot()) for its in (ours, before))
        rows[f"{starts[month]:%Y-%m}"] = {
            **{f"{key}: {name}": its[key] for key in found["warm"] for name, its in found.items()},
            "gate approves": float(judge(*rivals, workspace.dataset, SETTINGS.gate).approved),
            "warm seconds": warm_seconds,
            "cold seconds": cold_seconds,
            "changed IDs": changed_ids(before, ours),
        }
        parent, table = warm, pd.DataFrame(rows).T
        print(table.T.assign(mean=table.mean()).round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
