"""The default model's loss in one step, on all of its batch or on a shard."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from fairsid.hardware import padded_rows, upload
from fairsid.model.frequency import Correction
from fairsid.model.item_model import ItemModel
from fairsid.training.generator.batches import Batch
from fairsid.training.generator.losses import dense_loss, sibling_loss, token_loss


@dataclass(frozen=True)
class Plan:
    """A step's random draws. All shards share them, so how a batch is cut changes no gradient."""

    batch: Batch
    items: Tensor  # Only those that the step names are embedded. They are sorted by leaf.
    kept: Tensor  # [items, 1] 0 where the item's own embedding is hidden.
    inputs: Tensor  # These three index `items`.
    targets: Tensor
    negatives: Tensor


class Objective:
    """A correction is added to the logits, so that the model learns to leave it out."""

    def __init__(
        self, model: ItemModel, negatives: int, item_dropout: float, correction: Correction
    ) -> None:
        self.model, self.negatives, self.item_dropout = model, negatives, item_dropout
        self.token_offsets = correction.token_offsets(model)
        counts, tree = model.items.counts, model.tree
        self.item_offsets = correction.of_items(counts, counts) if correction.strength else None
        self.place, self.order = tree.place.cpu(), tree.order.cpu()
        self.leaves = tree.levels[-1].node_of.cpu()

    def plan(self, batch: Batch) -> Plan:
        if self.model.is_large:  # Shuffling the catalogue would cost more than the step.
            sampled = torch.randint(len(self.place), (self.negatives,)).unique()
        else:
            sampled = torch.randperm(len(self.place))[: self.negatives]
        needed = batch.inputs, batch.targets, sampled
        places, slots = self.place[torch.cat(needed)].unique(return_inverse=True)
        # Hiding item embeddings teaches the model to place new items.
        kept = torch.empty(len(places), 1).bernoulli_(1 - self.item_dropout)
        return Plan(batch, self.order[places], kept, *slots.split(list(map(len, needed))))

    def __call__(self, plan: Plan, shard: slice) -> tuple[Tensor, list[Tensor]]:
        """The shard's part of the batch's mean loss, and its queries for each generated level."""
        model, positions = self.model, plan.batch.positions[shard]
        sent = plan.items, plan.kept, plan.inputs[shard], plan.targets[shard], plan.negatives
        items, kept, inputs, targets, negatives = (upload(part, model.device) for part in sent)
        rows = padded_rows(len(items), model.device)
        table = model.item_table(items[rows], kept[rows])[: len(items)]
        states = model.backbone(table.index_select(0, inputs), positions)
        queries, units = model.dense_queries(states), normalize(table)
        if self.item_offsets is not None:  # As one more dimension of the dot product.
            queries = pad(queries, (0, 1), value=1)
            units = torch.cat([units, self.item_offsets[items, None]], 1)
        contexts, codes = [states], model.items.codes[items[targets]]
        for depth in range(len(self.token_offsets) - 1):
            contexts.append(model.head.extend(contexts[-1], depth, codes[:, depth]))
        asked = [model.token_queries(given, depth) for depth, given in enumerate(contexts)]
        loss = (
            token_loss(model, asked, items[targets], self.token_offsets)
            + sibling_loss(queries, units, plan.targets[shard], self.leaves[plan.items])
            + dense_loss(queries, units, targets, negatives, upload(positions, model.device))
        )
        return loss * (len(positions) / len(plan.batch)), asked
