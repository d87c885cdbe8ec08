"""What the reconcilers work from and answer with: small typed records of objects, a `Case` of them, and a `Step`."""
