"""Balanced Semantic Quantization (FSGR): an RQ-VAE with a transport loss and re-anchoring."""

import logging
import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import kl_div, mse_loss

from fairsid.errors import FairsidError
from fairsid.progress import track
from fairsid.settings import Settings
from fairsid.tokenizer.tokenizer import Tokenizer, encode, quantize, squared_distances, whiten
from fairsid.tokenizer.whitening import fit_whitening

HIDDEN, LATENT = 256, 32
BATCH = 1024
LEARNING_RATE = 3e-3
COMMITMENT = 0.25
ITEMS_PER_CODEWORD = 32
# Both are relative to the mean squared distance from a residual to its nearest codeword.
PLAN_ENTROPY, TEMPERATURE = 0.05, 0.05
WARM_UP_SHARE = 0.2
REANCHOR_EVERY, REANCHOR_UNTIL_SHARE = 20, 0.8
MIN_COVERAGE = 0.25

logger = logging.getLogger(__name__)


class TokenizeSettings(Settings):
    levels: int = Field(3, ge=1, le=8, description="Tokens in a Semantic ID.")
    codewords: int | None = Field(
        None, ge=2, le=1024, description="Codewords a level. null: from the catalogue, up to 256."
    )
    dimensions: int = Field(256, ge=2, description="Dimensions that whitening keeps.")
    steps: int = Field(400, ge=1, description="Training steps of the quantizer.")
    transport_weight: float = Field(
        0.1, ge=0, description="Weight of the optimal-transport loss, once warmed up."
    )


def fit_tokenizer(raw: Tensor, settings: TokenizeSettings, device: torch.device) -> Tokenizer:
    """raw: [items, raw dimensions] vectors of the items that have training events."""
    mean, whitening = fit_whitening(raw, settings.dimensions)
    vectors = whiten(raw, mean, whitening).to(device)
    size = settings.codewords or codebook_size(len(raw))
    network = _Autoencoder(vectors, settings.levels, size)
    _train(network, vectors, settings)

    identity = torch.arange(size).repeat(settings.levels, 1)
    weights = network.hidden.weight, network.latent.weight, network.codebooks
    hidden, latent, codebooks = (weight.detach().cpu() for weight in weights)
    moves = identity[1:, :, None].repeat(1, 1, size)
    tokenizer = Tokenizer(mean, whitening, hidden, latent, codebooks, identity, moves)
    _check_coverage(tokenizer, vectors.cpu())
    return tokenizer


def codebook_size(items: int) -> int:
    return min(256, 2 ** max(1, round(math.log2(items / ITEMS_PER_CODEWORD))))


def transport_plan(costs: Tensor) -> Tensor:
    """[samples, codewords] Sinkhorn plan with uniform marginals, each row scaled to sum to 1."""
    import ot

    costs = costs.detach().double()
    # Shifting a row or a column changes no plan, and keeps a 1 in each of the kernel's.
    costs = costs - costs.amin(1, keepdim=True)
    costs = (costs - costs.amin(0)).clamp(max=100 * PLAN_ENTROPY)
    samples, codewords = (costs.new_full((size,), 1 / size) for size in costs.shape)
    plan = ot.sinkhorn(
        samples, codewords, costs, PLAN_ENTROPY, numItermax=50, stopThr=1e-4, warn=False
    )
    return (plan / plan.sum(1, keepdim=True)).float()


def transport_loss(costs: Tensor) -> Tensor:
    """KL(plan || softmax(-costs / temperature)), the plan held constant."""
    costs = _relative(costs)
    assignment = (-costs / TEMPERATURE).log_softmax(1)
    return kl_div(assignment, transport_plan(costs), reduction="batchmean")


@torch.no_grad()
def reanchor(codebook: Tensor, residuals: Tensor, usage: Tensor) -> None:
    """Move unused codewords onto samples: half in empty regions, the rest in crowded ones."""
    unused = (usage < 1).nonzero()[: len(residuals), 0]
    if not len(unused):
        return
    costs = _relative(squared_distances(residuals, codebook))
    stranded = (transport_plan(costs) * costs).sum(1).topk(len(unused) // 2).indices
    crowding = (usage[costs.argmin(1)] + 1e-6).index_fill(0, stranded, 0)
    crowded = crowding.multinomial(len(unused) - len(stranded))
    codebook[unused] = residuals[torch.cat([stranded, crowded])]


def _relative(costs: Tensor) -> Tensor:
    costs_seen = costs.detach()
    # The floor matters once codewords sit on the samples, as in a tiny catalogue.
    return costs / (costs_seen.amin(1).mean() + 0.01 * costs_seen.mean() + 1e-9)


class _Autoencoder(nn.Module):
    def __init__(self, vectors: Tensor, levels: int, size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(vectors.shape[1], HIDDEN, bias=False)
        self.latent = nn.Linear(HIDDEN, LATENT, bias=False)
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, vectors.shape[1])
        )
        self.codebooks = nn.Parameter(torch.zeros(levels, size, LATENT))
        self.to(vectors.device)
        with torch.no_grad():
            for level in range(levels):
                seeds = vectors[torch.randperm(max(size, len(vectors)))[:size] % len(vectors)]
                self.codebooks[level] = self.quantize(seeds)[1][:, level] / 2

    def quantize(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return quantize(encode(vectors, self.hidden.weight, self.latent.weight), self.codebooks)

    def loss(self, vectors: Tensor, codewords: Tensor, residuals: Tensor) -> Tensor:
        chosen = self.codebooks[torch.arange(len(self.codebooks)), codewords]
        latents = residuals[:, 0]
        rebuilt = self.decoder(latents + (chosen.sum(1) - latents).detach())
        return (
            mse_loss(rebuilt, vectors * vectors.shape[1] ** 0.5)
            + mse_loss(chosen, residuals.detach())
            + COMMITMENT * mse_loss(residuals, chosen.detach())
        )


def _train(network: _Autoencoder, vectors: Tensor, settings: TokenizeSettings) -> None:
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
    usage = vectors.new_zeros(network.codebooks.shape[:2])
    for step in track(range(1, settings.steps + 1), "Training the tokenizer"):
        batch = vectors[torch.randperm(len(vectors))[:BATCH]]
        codewords, residuals = network.quantize(batch)
        loss = network.loss(batch, codewords, residuals)
        if weight := settings.transport_weight * min(1, step / (WARM_UP_SHARE * settings.steps)):
            for level, codebook in enumerate(network.codebooks):
                costs = squared_distances(residuals[:, level], codebook)
                loss = loss + weight * transport_loss(costs) / settings.levels
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()

        # Usage is samples a batch, averaged since the last re-anchoring.
        usage.scatter_add_(1, codewords.T, usage.new_full(codewords.T.shape, 1 / REANCHOR_EVERY))
        if step % REANCHOR_EVERY == 0 and step <= REANCHOR_UNTIL_SHARE * settings.steps:
            for level, codebook in enumerate(network.codebooks.detach()):
                reanchor(codebook, residuals[:, level].detach(), usage[level])
            usage.zero_()


def _check_coverage(tokenizer: Tokenizer, vectors: Tensor) -> None:
    levels, size, _ = tokenizer.codebooks.shape
    used = [len(column.unique()) for column in tokenizer.residuals(vectors)[0].T]
    logger.info("Semantic IDs have %d levels of %d codewords; in use: %s.", levels, size, used)
    if used[0] < MIN_COVERAGE * min(size, len(vectors.unique(dim=0))):
        raise FairsidError(
            f"The codebook collapsed: the first level uses {used[0]} of {size} codewords.\n"
            "Raise tokenize.steps or tokenize.transport_weight, or lower tokenize.codewords."
        )
