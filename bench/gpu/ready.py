"""Prints the seconds from a file to a second result, by which a graph is recorded. Run it in a process of its own."""

import sys
import time

import legato
import numpy as np

from bench.catalog import MODELS

if __name__ == "__main__":
    name, path, device, precision = sys.argv[1:]
    feeds = MODELS[name].feeds(np.random.default_rng(0))
    start = time.perf_counter()
    program = legato.compile(path, device, precision=precision, shapes=MODELS[name].shapes)
    for _ in range(2):
        program.run(feeds)
    print(time.perf_counter() - start)
