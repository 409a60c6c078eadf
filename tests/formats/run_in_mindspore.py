"""Run by MindSpore's own Python: `python run_in_mindspore.py FOLDER`.

Runs each NAME.mindir there on the arguments in NAME.npz, and writes what it gave to NAME.ran.npz.
An argument's key is its position, followed by `:number`, `:tuple` or `:sequence` unless it is a Tensor.
"""

import multiprocessing
import sys
from pathlib import Path

import mindspore
import numpy as np


def argument(key, array):
    kind = key.partition(":")[2]
    if kind in ("tuple", "sequence"):
        items = tuple(mindspore.Tensor(item) if item.ndim else item.item() for item in array)
        return mindspore.mutable(items, dynamic_len=kind == "sequence")
    return mindspore.mutable(array.item()) if kind else mindspore.Tensor(array)


def leaves(result):
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves(item)]
    return [result.asnumpy() if isinstance(result, mindspore.Tensor) else np.asarray(result)]


def run(path):
    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    arguments = [argument(*item) for item in np.load(path.with_suffix(".npz")).items()]
    cell = mindspore.nn.GraphCell(mindspore.load(str(path)))
    np.savez(path.with_suffix(".ran.npz"), *leaves(cell(*arguments)))


if __name__ == "__main__":
    for each in sorted(Path(sys.argv[1]).glob("*.mindir")):
        print("running", each.name, flush=True)
        # A process each, so that one crash or hang does not hide the other results.
        process = multiprocessing.get_context("fork").Process(target=run, args=(each,))
        process.start()
        process.join(20)
        print("exit code", process.exitcode, flush=True)
        process.kill()
