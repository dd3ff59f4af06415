"""The half of a replay buffer that holds an agent's own steps.

`Agent` leads added steps through the other modules: `intake` checks them, `cutters` finds the units
that they complete, and `experience` stores them. `unfitted` stands in for a dataset's fit, and
`export` turns the episodes into trajectories.
"""
