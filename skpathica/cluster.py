"""A Dask client for scikit-learn's searches. Needs the `dask` extra."""

from typing import Any

from distributed import Client

__all__ = ["RecoveringClient"]


class RecoveringClient(Client):
    """A `Client` with which `GridSearchCV` and the like survive the loss of a worker.

    joblib scatters each large argument to one worker, and loses it with that worker. This client
    sends it as a task, which the scheduler can rerun. Use it for joblib only.
    """

    def scatter(self, data: Any, **options: Any) -> Any:  # type: ignore[override]
        def submit_data(item: Any) -> Any:
            return self.submit(lambda: item, pure=False)

        async def submit_one() -> Any:
            return submit_data(data)

        # joblib awaits each large argument, but scatters its `scatter=[...]` list synchronously.
        return submit_one() if options.get("asynchronous") else list(map(submit_data, data))
