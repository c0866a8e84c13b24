"""The binding to llama.cpp. Nothing outside this package imports it."""

import os
from importlib import import_module

# By default OpenMP's threads spin for milliseconds at each barrier. When another busy process
# shares the cores, that makes inference over ten times slower; a short spin costs a few percent.
# The setting is read once, as the library loads, and is not for the tools that we start.
if os.environ.keys().isdisjoint(("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")):
    os.environ["GOMP_SPINCOUNT"] = "1000"
    try:
        import_module("llama_cpp")
    finally:
        del os.environ["GOMP_SPINCOUNT"]
