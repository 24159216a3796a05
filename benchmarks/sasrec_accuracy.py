"""Train RecTools' SASRec until validation NDCG@10 stops rising, and test it.

python benchmarks/sasrec_accuracy.py FOLDER PEER_PYTHON --protocol literature

PEER_PYTHON is the interpreter of an environment with peers/requirements.txt.
"""

import json
import sys
from itertools import count
from pathlib import Path

from peers.sasrec import sasrec
from protocols import PROTOCOLS, files, parser, run_until

from fairsid.audit.evaluate import HeldOut
from fairsid.audit.metrics import ndcg
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace

PATIENCE = 8


def main() -> None:
    options = parser(__doc__)
    options.add_argument("peer_python", type=Path)
    options.add_argument("--protocol", choices=PROTOCOLS, default="literature")
    chosen = options.parse_args()
    work, settings = chosen.work / chosen.folder.name, PROTOCOLS[chosen.protocol]
    dataset = run_until("validate", files(chosen.folder), work, settings).dataset
    tune, test = dataset.requests(Part.TUNE), dataset.requests(Part.TEST)

    curve: list[float] = []
    histories = {"tune": tune.histories, "test": test.histories}
    with sasrec(chosen.peer_python, dataset, **histories) as (call, lists):
        for epoch in count(1):
            call("epoch")
            call("recommend tune")
            curve.append(round(ndcg(lists(), tune.targets).mean(), 5))
            print(f"Epoch {epoch}: validation NDCG@10 {curve[-1]:.4f}", file=sys.stderr)
            best = curve.index(max(curve)) + 1
            if epoch == best:
                call("keep")
            elif epoch - best >= PATIENCE:
                break
        call("restore")
        call("recommend test")
        quality = HeldOut(dataset, Trace.of(dataset, test)).quality(lists())
    print(json.dumps({"validation_ndcg": curve, "test": quality.model_dump()}))


if __name__ == "__main__":
    main()
