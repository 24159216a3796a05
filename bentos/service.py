"""The HTTP service. In a built Bento the model lies beside this file."""

import os
from pathlib import Path
from typing import Any

import bentoml

from fairsid.serving.guard import Guard, keep_bad_requests_out_of_the_log
from fairsid.serving.messages import Answer, Request
from fairsid.serving.recommender import Recommender


@bentoml.service(name="fairsid", http={"host": "127.0.0.1"})
class Fairsid:
    def __init__(self) -> None:
        keep_bad_requests_out_of_the_log()
        folder = os.environ.get("FAIRSID_FOLDER", Path(__file__).parent)
        self.recommender = Recommender.load(folder, os.environ.get("FAIRSID_MODEL", "champion"))

    @bentoml.api(input_spec=Request)
    def recommend(self, **fields: Any) -> Answer:
        """The best k items for a stored user, a history, or both."""
        return self.recommender.recommend(**fields)


Fairsid.add_asgi_middleware(Guard)  # type: ignore[attr-defined]
