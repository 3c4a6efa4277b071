"""Runs one ParaView filter on a built-in data set, again and again: pvpython filters.py clip cone

It prints the time of one pass. Starting ParaView takes seconds, so the passes go on for long
enough that they, and not the start, make up most of what a power meter sees.
"""

import argparse
import time

from paraview import simple

SOURCES = {
    "cone": lambda: simple.Cone(Resolution=512),
    "sphere": lambda: simple.Sphere(ThetaResolution=256, PhiResolution=256),
}
FILTERS = {
    "clip": simple.Clip,
    "glyph": simple.Glyph,
    "shrink": simple.Shrink,
    "slice": simple.Slice,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("filter", choices=FILTERS)
parser.add_argument("source", choices=SOURCES)
parser.add_argument("--seconds", type=float, default=30)
arguments = parser.parse_args()

stage = FILTERS[arguments.filter](Input=SOURCES[arguments.source]())
stage.UpdatePipeline()
algorithm = stage.GetClientSideObject()

passes, elapsed, start = 0, 0.0, time.perf_counter()
while not passes or elapsed < arguments.seconds:
    algorithm.Modified()  # or the pipeline would answer from its cache
    algorithm.Update()
    passes, elapsed = passes + 1, time.perf_counter() - start

cells = stage.GetDataInformation().GetNumberOfCells()
print(f"cells={cells} passes={passes} seconds={elapsed / passes:.6g}")
