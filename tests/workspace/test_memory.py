import json
from pathlib import Path

import pytest

import fairsid


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"model.width": 2**20}, r"Lower model\.width"),
        ({"model.layers": 10**7, "train.batch_size": 4096}, r"train\.accumulation"),
        ({"model.backbone": "huge"}, r"smaller model\.backbone"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_it_starts(
    shop, language_model, tmp_path, settings, remedy
):
    if "model.backbone" in settings:  # It has no weights, so training could not even begin.
        config = json.loads(Path(language_model(), "config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(config | {"hidden_size": 2**20}))
        settings = {"model.backbone": str(tmp_path)}
    with pytest.raises(fairsid.InputError, match=rf"(?s)needs at least .* GB.*{remedy}"):
        fairsid.fit(shop["events"], settings=settings)
