"""The operator as a process: kopf's handlers, start-up, leader election, probes, logs and shutdown."""

from muster.kube import generated

generated.defer()  # before any module here imports kopf
