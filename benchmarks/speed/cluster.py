"""A sweep of fits on one Dask worker and on two, on this machine's loopback."""

import argparse

import numpy as np
from distributed import Client, LocalCluster

from benchmarks.harness import timed
from ftrnn import Simulator
from ftrnn.data import CartPole, simulate


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    logs = {str(length): simulate(CartPole(length), 5000, np.random.default_rng(0)) for length in (0.5, 1.0)}
    model = Simulator(CartPole.inputs, CartPole.states, hidden=8, window=10, l2=0, members=2, updates=1)
    seconds = []
    for workers in (1, 2):
        cluster = LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        with cluster, Client(cluster):
            model.set_params(members=2, updates=1).fit(logs)  # each worker derives its graphs
            seconds.append(timed(model.set_params(members=24, updates=50).fit, logs)[1])
    print(
        f"24 members: {seconds[0]:.1f} s on one worker, {seconds[1]:.1f} s on two; ratio "
        f"{seconds[0] / seconds[1]:.2f}"
    )


if __name__ == "__main__":
    main()
