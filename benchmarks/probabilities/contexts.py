"""Contexts with many values: embedded, beside curves for the 32 commonest, and no such context.

python -m benchmarks.probabilities.contexts [RANKLENS] [--seeds 0 1 2]

RANKLENS holds impressions.csv.gz and items.csv.gz. All the rest is generated.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

from benchmarks.protocols import print_means
from fairsid.audit.metrics import log_losses
from fairsid.calibration.calibrator import Calibrator
from fairsid.calibration.contexts import MAX_CURVED, POSITION
from fairsid.calibration.examples import Examples
from fairsid.calibration.two_heads import TwoHeads
from fairsid.ragged import Array
from fairsid.training.calibrate import CalibrateSettings
from fairsid.training.outcomes import fit_appeal, two_heads

ROWS, LENGTH = 300_000, 10
SIZES = {"unseen": 0, "1-9": 1, "10-99": 10, "100-999": 100, "1000+": 1000}  # Rows in the fit.


def zipf(random: np.random.Generator, values: int, rows: int) -> Array:
    weights = 1 / np.arange(1, values + 1)
    return random.choice(values, rows, p=weights / weights.sum())


def marketplace(seed: int, sellers: int, spread: float) -> pd.DataFrame:
    """Each seller's true curve has a height, a slope and a wave, which no embedding can follow."""
    random, rows = np.random.default_rng(seed), 2 * ROWS
    seller, score = zipf(random, sellers, rows), random.normal(size=rows)
    height, slope, wave, phase = random.normal(size=(4, sellers))[:, seller]
    # Better sellers are shown higher, so their effect is confounded with position's.
    favour = (spread * height + random.normal(size=rows)).reshape(-1, LENGTH)
    position = 1 + np.argsort(np.argsort(-favour)).ravel()
    curve = (score + np.tanh(score)) / 2 * np.exp(0.25 * spread * slope)
    own = spread * (0.5 * height + 0.15 * wave * np.sin(2 * score + 3 * phase))
    truth = expit(curve + own - 1.8) * position**-0.6
    columns = {"score": score, POSITION: position, "seller": seller, "truth": truth}
    return pd.DataFrame(columns).assign(
        click=random.random(rows) < truth, fits=np.arange(rows) < ROWS
    )


def ranklens(folder: Path, seed: int) -> pd.DataFrame:
    """The score is the user's click rate in earlier lists. A fifth of the users is held out."""
    rows = pd.read_csv(folder / "impressions.csv.gz").sort_values("timestamp", kind="stable")
    films = pd.read_csv(folder / "items.csv.gz").set_index("item_id")
    lists = rows.groupby(["user_id", "request_id"], sort=False).click.agg(["sum", "size"])
    earlier = lists.groupby("user_id").cumsum() - lists
    scores = logit((earlier["sum"] + 2) / (earlier["size"] + 10)).rename("score")
    user = pd.factorize(rows.user_id)[0]
    return rows.join(scores, ["user_id", "request_id"]).assign(
        film=rows.item_id,
        director=rows.item_id.map(films.director).fillna(""),
        fits=np.random.default_rng(seed).random(user.max() + 1)[user] < 0.8,
    )


def versions(values: pd.Series, fitted: pd.Series) -> dict[str, dict[str, Array]]:
    """The columns that each method is given."""
    commonest = fitted[fitted != ""].value_counts().index[:MAX_CURVED]
    return {
        "shared curve": {},
        "32 commonest": {"wide": values.astype(str).where(values.isin(commonest), "").to_numpy()},
        "embeddings": {"wide": values.to_numpy()},
    }


def calibrated(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Log loss on the other rows, which is the expected one where the truth is known."""
    fits, scores, table = rows.fits.to_numpy(), rows[["score"]].to_numpy(), {}
    wanted = rows.get("truth", rows.click).to_numpy()[~fits]
    seen = rows[column][~fits].map(rows[column][fits].value_counts()).fillna(0)
    size = pd.cut(seen, [*SIZES.values(), np.inf], right=False, labels=list(SIZES)).array

    def figures(predicted: Array) -> dict[str, float]:
        losses = pd.Series(
            wanted * log_losses(predicted, np.ones(len(wanted)))
            + (1 - wanted) * log_losses(predicted, np.zeros(len(wanted)))
        )
        thin = seen.to_numpy() < SIZES["10-99"]
        ratio = {"O/E under 10": wanted[thin].sum() / predicted[thin].sum()} if thin.any() else {}
        return {"all": losses.mean(), **losses.groupby(size, observed=True).mean(), **ratio}

    for method, wide in versions(rows[column], rows[column][fits]).items():
        columns = {POSITION: rows[POSITION].to_numpy()} | wide
        given, labels = {n: c[fits] for n, c in columns.items()}, rows.click.to_numpy()[fits]
        start = time.process_time()
        calibrator = Calibrator.fit(scores[fits], given, {"click": labels}, 1)
        cost = {"CPU s": time.process_time() - start}
        with TemporaryDirectory() as folder:
            calibrator.save(path := Path(folder) / "calibrator")
            cost |= {"kB": path.stat().st_size / 1000}
        cost["values"] = sum(calibrator.contexts.embedded_sizes)
        table[method] = figures(calibrator.probabilities(scores, columns)[~fits, 0]) | cost
    if "truth" in rows:
        table["truth"] = figures(wanted)
    return pd.DataFrame(table).T


def debiased(seed: int, items: int = 2000, values: int = 5000, rows: int = 100_000) -> pd.DataFrame:
    """The correlation of learnt appeal with the true one.

    A page has favourite items and a click rate of its own. A seller is part of its items' appeal.
    """
    random, alpha = np.random.default_rng(seed), CalibrateSettings().alpha
    seller, page = zipf(random, items, items), zipf(random, values, rows // LENGTH).repeat(LENGTH)
    appeal = 0.7 * (random.normal(size=items) + random.normal(size=items)[seller])
    item = (random.integers(items, size=values)[page] + random.integers(200, size=rows)) % items
    favour = (random.normal(size=items)[item] + random.normal(0, 0.7, rows)).reshape(-1, LENGTH)
    position = 1 + np.argsort(np.argsort(-favour)).ravel()
    chance = expit(appeal[item] + 0.7 * random.normal(size=values)[page] - 0.5) * position**-0.8
    labels, heads = {"click": random.random(rows) < chance}, two_heads(alpha)
    both = {"wide": page, "seller": seller[item]}
    methods = {"no correction": ({}, two_heads(1))}
    methods |= {n: (wide, heads) for n, wide in versions(*[pd.Series(page)] * 2).items()}
    methods["embeddings, and a seller column"] = both, heads
    methods["if the head explained the seller"] = both, lambda e, y: TwoHeads(e.contexts, y, alpha)
    table = {}
    for method, (wide, observer) in methods.items():
        examples = Examples(item, item, item, {POSITION: position} | wide, labels)
        learnt = fit_appeal(torch.zeros(items, 1).double(), examples, "click", observer)[1]
        table[method] = {"correlation": np.corrcoef(learnt, appeal)[0, 1]}
    return pd.DataFrame(table).T


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("folder", type=Path, nargs="?")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    chosen = options.parse_args()
    calibrated(marketplace(0, 1, 0)[::100], "seller")  # The first fit imports much of torch.
    cases = {
        "50,000 sellers": lambda seed: calibrated(marketplace(seed, 50_000, 1), "seller"),
        "50,000 that are all alike": lambda seed: calibrated(
            marketplace(seed, 50_000, 0), "seller"
        ),
        "40 sellers": lambda seed: calibrated(marketplace(seed, 40, 1), "seller"),
        "Two heads": debiased,
    }
    if chosen.folder:
        cases["RankLens, film"] = lambda seed: calibrated(ranklens(chosen.folder, seed), "film")
        cases["RankLens, director"] = lambda s: calibrated(ranklens(chosen.folder, s), "director")
    for name, measure in cases.items():
        print(f"\n{name}")
        print_means([measure(seed) for seed in chosen.seeds])


if __name__ == "__main__":
    main()
