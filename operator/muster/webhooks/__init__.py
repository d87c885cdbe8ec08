"""The mutating webhook, and the ValidatingAdmissionPolicies that the API server enforces by itself.

`registration` says which requests come here, `rules` lists what is done to them, and `server` carries them.
"""
