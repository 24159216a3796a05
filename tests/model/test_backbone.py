import pytest
import torch

from fairsid.model.backbone import ByteDropout, CausalTransformer


@pytest.fixture
def backbone():
    return CausalTransformer(width=8, layers=2, heads=2, dropout=0.3, span=5).eval()


def test_packed_sequences_give_what_separate_ones_do(backbone):
    sequences = [torch.randn(length, 8) for length in (3, 5, 1, 4, 5, 2)]
    positions = [torch.arange(len(sequence)) for sequence in sequences]
    separate = torch.cat(list(map(backbone, sequences, positions)))
    assert torch.allclose(backbone(torch.cat(sequences), torch.cat(positions)), separate, atol=1e-5)


def test_a_position_sees_the_order_of_the_past_and_nothing_of_the_future(backbone):
    inputs, positions = torch.randn(5, 8), torch.arange(5)
    states = backbone(inputs, positions)
    assert torch.allclose(backbone(inputs[:3], positions[:3]), states[:3], atol=1e-5)
    assert not torch.allclose(backbone(inputs[[3, 1, 2, 0, 4]], positions)[4], states[4], atol=1e-3)


def test_dropout_drops_its_share_of_every_byte_lane_and_keeps_the_mean():
    dropped = ByteDropout(0.4)(torch.ones(20_000, 8))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.4] * 8, abs=0.015)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
