"""The operator as a process: start-up, leadership, probes, logs and shutdown."""

from muster.kube import generated

generated.defer()  # before any module here imports kopf
