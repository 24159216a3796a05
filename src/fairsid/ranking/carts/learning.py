"""Fit a cart's model: a linear ranking, a hidden layer that mends the top of it, and the odds."""

from dataclasses import replace

import numpy as np
import torch

from fairsid.ragged import Array, Ragged
from fairsid.ranking.carts import regression
from fairsid.ranking.carts.evidence import CART_SIZE
from fairsid.ranking.carts.record import CartModel

UNITS, STEPS, CARTS_PER_STEP, LEARNING_RATE, WEIGHT_DECAY = 48, 300, 128, 0.01, 0.1
TOP, SHOWN = 60, 25  # Each cart's best candidates that the hidden layer learns from, and the odds.
MIN_SLOPE = 0.05  # On a small log, noise in the odds must not turn the order round.


def fit_model(names: list[str], table: Array, carts: Array, gains: Array, deep: bool) -> CartModel:
    """table: [pairs, features], cart by cart. carts: [pairs]. gains: above 0 for a hit."""
    mean, scale = table.mean(0), table.std(0) + np.float32(1e-3)
    scaled, starts = (table - mean) / scale, np.flatnonzero(np.diff(carts, prepend=-1))
    linear = regression.softmax(scaled, starts, gains).astype("f")
    model = CartModel(
        names, mean, scale, linear, np.zeros((len(names) + 1, 0), "f"), np.zeros(1, "f")
    )
    logits = scaled @ linear
    ranked = Ragged.from_lengths(np.lexsort((-logits, carts)), np.diff(starts, append=len(carts)))
    top = ranked.values[starts[:, None] + np.arange(min(TOP, ranked.lengths.min()))]
    if deep:
        hidden, output = _hidden_layer(scaled[top], logits[top], gains[top].astype("f"))
        model = replace(model, hidden=hidden, output=np.append(output, np.float32(0)))
    # A cart's size changes no order, but a shopper who has chosen more goes on to choose more.
    shown, size = top[:, :SHOWN].ravel(), names.index(CART_SIZE)
    terms = np.column_stack([model.logits(scaled[shown]), scaled[shown, size]])
    slope, by_size, bias = regression.logistic(terms, gains[shown] > 0).astype("f")
    if slope < MIN_SLOPE:
        slope, bias = np.float32(MIN_SLOPE), bias - (MIN_SLOPE - slope) * terms[:, 0].mean()
    linear = slope * linear
    linear[size] += by_size
    return replace(model, linear=linear, output=np.append(slope * model.output[:-1], bias))


@torch.enable_grad()
def _hidden_layer(*arrays: Array) -> tuple[Array, Array]:
    """arrays: the scaled features, the linear term and the gains, each by cart and candidate."""
    (scaled, linear, gains), random = (
        map(torch.from_numpy, arrays),
        torch.Generator().manual_seed(0),
    )
    size = scaled.shape[2]
    hidden = (torch.randn(size + 1, UNITS, generator=random) / (3 * size) ** 0.5).requires_grad_()
    output = torch.zeros(UNITS, requires_grad=True)
    optimizer = torch.optim.AdamW([hidden, output], LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for batch in torch.randint(len(scaled), (STEPS, CARTS_PER_STEP), generator=random):
        logits = linear[batch] + (scaled[batch] @ hidden[:-1] + hidden[-1]).relu() @ output
        optimizer.zero_grad()
        (-logits.log_softmax(1) * gains[batch]).sum(1).mean().backward()
        optimizer.step()
        schedule.step()
    return hidden.detach().numpy(), output.detach().numpy()
