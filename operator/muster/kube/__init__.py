"""Talks to the API server: requests, watches, kopf's feed, the work queue, Events and leader election."""

from muster.kube import generated

generated.defer()
