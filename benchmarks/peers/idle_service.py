"""A batchable BentoML service that does nothing."""

import bentoml


@bentoml.service(workers=1)
class Idle:
    @bentoml.api(batchable=True, max_batch_size=64, max_latency_ms=10_000)
    def recommend(self, users: list[str]) -> list[str]:
        return users
