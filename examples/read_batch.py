"""Read one shuffled batch and print what is in it.

python examples/read_batch.py DATASET
"""

import sys

import demoprep

with demoprep.open(sys.argv[1]) as dataset:
    batch = next(dataset.batches(32, shuffle="transitions", seed=0))
    print(f"\nA batch of {len(batch)} from {len(dataset):,} transitions")
    print("  obs['pov']", batch.obs["pov"].shape, batch.obs["pov"].dtype)
    print("  actions   ", ", ".join(dataset.action_names[action] for action in batch.action[:4]))
    print("  rewards   ", batch.reward[:4])
