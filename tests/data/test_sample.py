import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

from fairsid.data.sample import POSITION_DECAY, generate_shop


def test_the_shop_is_the_same_every_time_and_has_a_long_tail(shop):
    assert generate_shop(users=600) == shop
    counts = shop["events"].to_pandas()["item_id"].value_counts()
    assert counts[: len(shop["items"]) // 5].sum() > 0.5 * counts.sum()


def test_clicks_fall_with_position_at_the_stated_rate():
    shown = generate_shop()["impressions"].to_pandas()
    rates = shown.groupby(["position", "device"])["click"].mean().unstack()
    # Both devices get the same kind of list, so their ratio is free of relevance.
    ratio = rates["mobile"] / rates["desktop"]
    fitted = PoissonRegressor(alpha=0).fit(np.log(ratio.index.to_numpy())[:, None], ratio)
    expected = POSITION_DECAY["desktop"] - POSITION_DECAY["mobile"]
    assert fitted.coef_[0] == pytest.approx(expected, abs=0.05)
