"""Runs a `@jit` function natively on the workers of a Dask cluster. It needs `dask[array,distributed]`."""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import graphmagic


@graphmagic.jit(jit_level="O1")  # One thread for each block: Dask already uses every core.
def smooth(block):
    out = np.empty_like(block)
    for row in range(len(block)):
        level = 0.0
        for column in range(block.shape[1]):
            level = 0.9 * level + 0.1 * block[row, column]
            out[row, column] = level
    return out


def decisions_on_worker():
    report = graphmagic.last_report()
    return {line["source"].strip(): line["decision"] for line in report.to_dict()["lines"]} if report else {}


def main():
    signals = np.random.default_rng(0).normal(size=(80, 2000))
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        blocks = da.from_array(signals, chunks=(10, -1)).map_blocks(np.array)  # Those off the wire may be unaligned.
        result = blocks.map_blocks(smooth, meta=signals[:0]).compute()
        decisions = {each.get("out[row, column] = level") for each in client.run(decisions_on_worker).values() if each}
    print("The same bits as plain Python:", np.array_equal(result, smooth.function(signals)))
    print("On the workers, the loop ran:", *sorted(decisions))


if __name__ == "__main__":
    main()
