"""The reference workload on stock Ray Tune with OptunaSearch and reused actors.

    python benchmarks/stock_tune.py SEED TRIALS [LEAN]

It has the same compiled learner, and saves no checkpoints. LEAN = 1 also turns Tune's loggers off.
"""

import math
import os
import sys
import tempfile

from tuner.execution.cluster import start_ray


def main(seed, trials, lean=0):
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = str(lean)
    with start_ray(), tempfile.TemporaryDirectory() as storage:
        import ray
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        import search_spaces
        import trainables

        results = tune.Tuner(
            trainables.get("svrg"),
            param_space={"passes": 50, "seed": seed},
            tune_config=tune.TuneConfig(
                search_alg=OptunaSearch(search_spaces.get("svrg"), "mspbe", "min", seed=seed),
                num_samples=trials,
                reuse_actors=True,
                max_concurrent_trials=int(ray.cluster_resources()["CPU"]),
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
        values = [result.metrics["mspbe"] for result in results if not result.metrics["diverged"]]
    print(min(values, default=math.inf))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
