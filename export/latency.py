from importlib import import_module

measure_latency = import_module("twinsr.timing.latency").measure_latency
