"""The speed table: fairsid beside the TIGER recipe, RecTools' SASRec and the arena's trees.

python benchmarks/speed.py WORK/beauty PEER TREES

WORK/beauty is what `arena/run.py` leaves: a log, the served model with its stages, and the trees.
PEER and TREES are the interpreters of their environments. All run in turn on the same threads.
"""

import argparse
import json
import os
import subprocess
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from peers import tiger
from tables import cell, show
from timing import seconds

from fairsid import Recommender
from fairsid.data.events import Part
from fairsid.model.item_model import ItemModel
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.generator.batches import PackedSequences
from fairsid.training.generator.loop import fit
from fairsid.training.generator.two_stages import TrainedPart
from fairsid.workspace.settings import PipelineSettings
from fairsid.workspace.workspace import Workspace

HERE = Path(__file__).parent
TRAINING, ALONE, BATCHES = "targets a second", "ms a lone request", "users a second"
ROWS = {
    TRAINING: "Training targets a second",
    ALONE: "A lone request from Python, in ms",
    BATCHES: "Users a second, in batches",
}


def of_fairsid(recommender: Recommender, workspace: Workspace) -> dict[str, float]:
    """Training is an epoch of the generator's first stage. A list has its probabilities."""
    part = TrainedPart(CodedItems.load(workspace.output("tokenize") / "items.safetensors"))
    model = ItemModel(part.items, workspace.settings.model)
    events = part.events(workspace.before_test.first_events)
    one_epoch = workspace.settings.train.model_copy(update={"max_epochs": 1})
    targets = PackedSequences(events, model.settings.history).targets
    users = recommender.snapshot.user_ids.to_pylist()
    some = np.random.default_rng(0).choice(users, 1000).tolist()
    histories = cycle([recommender.history(user) for user in some])
    return {
        TRAINING: targets / seconds(lambda: fit(model, events, one_epoch, None), 3),
        ALONE: 1000 * seconds(lambda: recommender.recommend(history=next(histories)), 1000),
        BATCHES: len(users) / seconds(recommender.recommend_all, 3),
    }


def of_tiger(recommender: Recommender, workspace: Workspace) -> dict[str, float]:
    """A target is one next item, with a pass of its own over its history."""
    t5, histories = tiger.Tiger(len(recommender.snapshot.item_ids)), recommender.snapshot.histories
    batch = workspace.dataset.requests(Part.TRAIN).with_history().sample(tiger.BATCH)
    random = np.random.default_rng(0)

    def lists(users: int) -> object:
        return t5.recommend(histories[random.integers(len(histories), size=users)])

    return {
        TRAINING: len(batch) / seconds(lambda: t5.train_step(batch.histories, batch.targets), 2),
        ALONE: 1000 * seconds(lambda: lists(1), 100),
        BATCHES: max(size / seconds(lambda n=size: lists(n), 3) for size in (4, 16, 64)),
    }


def printed_by(*words: object, threads: int) -> dict | float:
    limited = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": ""}
    return json.loads(subprocess.check_output(list(map(str, words)), env=limited))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("arena", "peer", "trees"):
        parser.add_argument(name, type=Path)
    options, threads = parser.parse_args(), torch.get_num_threads()
    recommender = Recommender.load(options.arena / "model", device="cpu")
    workspace = Workspace(options.arena / "stages", PipelineSettings())
    table = {
        "fairsid": of_fairsid(recommender, workspace),
        "TIGER recipe": of_tiger(recommender, workspace),
    }
    with TemporaryDirectory() as scratch:
        pd.read_parquet(options.arena / "past.parquet").to_csv(log := Path(scratch) / "events.csv")
        for size in ("published", "light"):
            sasrec = options.peer, HERE / "peers" / "sasrec.py", "speed", log, "--size", size
            table[f"SASRec, {size}"] = printed_by(*sasrec, threads=threads)
    trees = options.trees, HERE / "arena" / "rivals.py", options.arena, "--time", threads
    table["Boosted trees"] = {BATCHES: printed_by(*trees, threads=1)}

    speeds = pd.DataFrame(table).loc[list(ROWS)]
    leads = speeds.rdiv(speeds["fairsid"], axis=0)
    leads.loc[ALONE] **= -1
    cells = speeds.map(cell)
    for peer in speeds.columns[1:]:
        cells[peer] += leads[peer].map(lambda lead: f" ({cell(lead, 2)} x)" if lead > 0 else "")
    print(f"{threads} threads\n")
    show(cells.rename(index=ROWS))


if __name__ == "__main__":
    main()
