import asyncio

from fairsid.serving.batcher import Batcher


def test_waiting_jobs_run_together_and_one_s_error_reaches_no_other():
    batches = []

    def invert(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    async def ask(numbers):
        return await asyncio.gather(*map(Batcher(invert), numbers), return_exceptions=True)

    *before, failed, after = asyncio.run(ask([1, 2, 4, 0, 8]))
    assert (before, type(failed), after) == ([1, 0.5, 0.25], ZeroDivisionError, 0.125)
    assert batches[0] == [1, 2, 4, 0, 8]
