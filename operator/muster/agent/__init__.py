"""The node agent: applies MemoryPolicies to the kubelet's cgroups, and reports what the kernel does.

service.py talks to the API server, and reconciler.py to the kernel. Nothing here may import kopf or NumPy.
"""
