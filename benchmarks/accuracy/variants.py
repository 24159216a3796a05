"""A table of variants of the settings, on the test requests of the literature protocol."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.protocols import PROTOCOLS, files, parser, print_means, run_until
from fairsid.audit.evaluate import HeldOut, token_use
from fairsid.audit.metrics import K
from fairsid.data.events import Part
from fairsid.ranking.replay import Replay, Trace, replay
from fairsid.stages.outputs import POLICY, read_policy, validation_scorer
from fairsid.tokenizer.tokenizer import CodedItems
from fairsid.training.debias import make_fair
from fairsid.workspace.workspace import Workspace

Rows = dict[str, dict[str, Any]]
RANDOM_IDS: dict[str, Any] = {"debias.strength": 0}  # A row that is this has its IDs shuffled.
_scored: dict[Path, Replay] = {}  # The last model's test requests, for rows that only reorder.


def measure(workspace: Workspace) -> dict[str, float]:
    dataset, before, ranked = workspace.dataset, workspace.before_test, workspace.output("rank")
    trace = Trace.of(dataset, dataset.requests(Part.TEST))
    scorer = validation_scorer(workspace, "rank", before, read_policy(ranked / POLICY))
    policy = make_fair(scorer, before, workspace.settings.debias)
    if ranked not in _scored:
        _scored.clear()
        _scored[ranked] = Replay(scorer, before, trace, K)
    lists = _scored[ranked].lists(K, policy).items
    levels = token_use(scorer.model.items, lists[lists >= 0], trace.requests.targets.pairs()[1])
    figures = {"recall", "ndcg", "tail_recall", "mgu", "dgu", "item_gini"}
    window, with_seen = HeldOut(dataset, trace), {}
    if policy.balance:
        seen = scorer.under(policy.model_copy(update={"exclude_seen": False}))
        found = window.quality(replay(seen, before, trace, K).items)
        with_seen = {"recall_with_seen": found.recall, "ndcg_with_seen": found.ndcg}
    return (
        window.quality(lists).model_dump(include=figures)
        | with_seen
        | {
            "token_gini": np.mean([level.recommended_gini for level in levels]),
            "true_token_gini": np.mean([level.target_gini for level in levels]),
            "strength": policy.correction.strength,
        }
    )


def with_random_ids(workspace: Workspace) -> dict[str, list[int]]:
    """The workspace's own IDs, dealt to its items at random."""
    codes = CodedItems.load(workspace.output("tokenize") / "items.safetensors").codes.numpy()
    dealt = np.random.default_rng(workspace.settings.seed).permutation(codes).tolist()
    return dict(zip(workspace.before_test.items["item_id"].to_pylist(), dealt, strict=True))


def table_of(folder: Path, work: Path, rows: Rows, seed: int) -> pd.DataFrame:
    """Changes are against the first row."""
    table = {}
    for row, changes in rows.items():
        settings, own, ids = PROTOCOLS["literature"] | {"seed": seed}, work / folder.name, None
        if changes is RANDOM_IDS:
            ids = with_random_ids(run_until("tokenize", files(folder), own, settings))
            own = work / f"{folder.name}-random-{seed}"
        workspace = run_until("rank", files(folder), own, settings | changes, ids)
        result = workspace.output(re.sub(r"\W+", "-", row)).with_suffix(".json")
        if not result.exists():
            result.write_text(json.dumps(measure(workspace)))
        table[row] = json.loads(result.read_text())
        print(folder.name, seed, row, table[row], flush=True)
    figures = pd.DataFrame(table).T
    changes = (figures / figures.iloc[0] - 1)[["ndcg", "tail_recall", "dgu", "mgu", "token_gini"]]
    return figures.join(changes, rsuffix=" change")


def main(description: str | None, every_row: Rows) -> None:
    options = parser(description)
    options.add_argument("others", type=Path, nargs="*", help="Further data sets.")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--rows", default="", help="Only the rows that match this pattern.")
    chosen = options.parse_args()
    rows = {row: its for row, its in every_row.items() if re.search(chosen.rows, row)}
    for folder in (chosen.folder, *chosen.others):
        print_means([table_of(folder, chosen.work, rows, seed) for seed in chosen.seeds])
