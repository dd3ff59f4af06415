"""The rules that turn ticks into rows: pure NumPy, no files.

The converter, the replay buffer and the live wrapper all call these, so they cannot disagree.
"""
