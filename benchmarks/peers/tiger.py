"""The TIGER recipe, for timing only: a small T5 that reads and writes four tokens an item."""

from collections import defaultdict

import torch
from transformers import T5Config, T5ForConditionalGeneration

from fairsid.hardware import CPU, mixed_precision
from fairsid.ragged import Ragged

TOKENS, LEVELS, HISTORY, BEAMS, BATCH = 256, 4, 20, 20, 256


class Tiger:
    """Its IDs are random and it is barely trained. Neither changes the work that it does."""

    def __init__(self, items: int) -> None:
        self.codes = 1 + torch.randint(TOKENS, (items, LEVELS)) + TOKENS * torch.arange(LEVELS)
        shape = {"d_model": 128, "d_ff": 1024, "num_layers": 4, "num_heads": 6, "d_kv": 64}
        config = T5Config(
            vocab_size=1 + LEVELS * TOKENS, decoder_start_token_id=0, eos_token_id=None, **shape
        )
        self.model = T5ForConditionalGeneration(config)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.next_tokens = defaultdict(set)
        for code in self.codes.tolist():
            for level in range(LEVELS):
                self.next_tokens[(0, *code[:level])].add(code[level])

    def train_step(self, histories: Ragged, targets: Ragged) -> None:
        labels = self.codes[targets.values[targets.starts]]
        with mixed_precision(CPU):
            loss = self.model.train()(**self._inputs(histories), labels=labels).loss
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def recommend(self, histories: Ragged) -> torch.Tensor:
        return self.model.eval().generate(
            **self._inputs(histories),
            max_new_tokens=LEVELS,
            num_beams=BEAMS,
            num_return_sequences=10,
            prefix_allowed_tokens_fn=lambda _, made: list(
                self.next_tokens[tuple(made.tolist())] or [0]
            ),
        )

    def _inputs(self, histories: Ragged) -> dict[str, torch.Tensor]:
        """Padded to the batch's longest history."""
        recent = histories.last(HISTORY)
        rows = [self.codes[recent.row(row).tolist()].flatten() for row in range(len(recent))]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": padded, "attention_mask": (padded > 0).long()}
