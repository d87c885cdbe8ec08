"""The operator's side of memory policy: rollouts, and what a kill means for a gang. `muster.agent` is the node's."""
