"""The export to Minari.

Two libraries that read Minari need another way:

- d3rlpy 2.8 loads only an export with `env_spec`. For other data, open the dataset with
  `macros=False`, and make a `d3rlpy.dataset.Episode` of each episode's rows. It takes the newest
  frames as (N, C, H, W), and the actions and the rewards as (N, 1). Every step needs a label.
- `MinariExperienceReplay` of TorchRL 0.15 refuses scalar observations and `MultiDiscrete` actions,
  and gives zeros for a local dataset that it does open. It does so with Minari's own datasets too.
"""
