"""New rows mixed with replayed ones, for learners that are nearly on-policy."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.wording import counted
from demoprep.errors import UsageError, suggest
from demoprep.reader.batch import Batch
from demoprep.reader.iterator import check_state
from demoprep.reader.locking import Guarded
from demoprep.reader.sequences import SequenceCut
from demoprep.replay import old_states
from demoprep.replay.arguments import new_rng
from demoprep.replay.mix_in.group import PolicyGroup, Settings
from demoprep.replay.mix_in.rollouts import DEFAULT_POLICY, Rollout, as_rollouts, is_by_policy
from demoprep.replay.sampling.draws import Sampler, sampler_settings
from demoprep.replay.sampling.uniform import ActionBalanced, sampler_or_uniform

log = logging.getLogger("demoprep")

_LOCKSTEP_GROUP = ""
"""The key of the one group in lockstep. An independent policy's group has the policy's id."""


class MixInBuffer(Guarded):
    """Batches that hold every row added since the last, first, and then replayed rows.

    Batches are dicts of columns, which may be nested, or dicts of those by policy id. Those that
    come out also have `index` (for `update_priorities`) and `weight`, and with a `Prioritized`
    sampler `probability`.

    Args:
        capacity: Steps to keep, for each policy.
        replay_ratio: replayed / (replayed + new), on average, counted in units.
        unit: "timesteps"; "sequences", which come out as (B, T, ...) with the masks `valid` and
            `learn`; or "episodes", which come out whole, one after the other. The last two find
            episode ends in the columns `done`, `terminated` and `truncated`.
        length, burn_in: The shape of sequences. Each `add` starts a new one, so that all of its
            rows are in the next batch; only the burn-in reaches back into earlier ones.
        zero_state: Columns, such as a recurrent state, that come out of sequences as zeros.
        mode: "independent" keeps a buffer for each policy. In "lockstep" all policies add equally
            many rows at once, and get the same timesteps.
        sampler: How replayed units are chosen. `ActionBalanced` reads the column `action`.
        seed: Of this buffer's own generator.
    """

    def __init__(
        self,
        capacity: int,
        replay_ratio: float = 0.5,
        *,
        unit: str = "timesteps",
        length: int | None = None,
        burn_in: int = 0,
        zero_state: Iterable[str] = (),
        mode: str = "independent",
        sampler: Sampler | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__()
        checks.choice("unit", unit, ("timesteps", "sequences", "episodes"))
        if unit == "sequences":
            has_wrong_arguments = length is None
        else:
            has_wrong_arguments = length is not None or bool(burn_in or zero_state)
        if has_wrong_arguments:
            raise UsageError(
                'unit="sequences" needs a length; other units take no length, burn_in or zero_state'
            )
        if isinstance(sampler, ActionBalanced) and (unit != "timesteps" or mode != "independent"):
            raise UsageError("ActionBalanced needs one action per unit: independent timesteps")
        self._settings = Settings(
            capacity=checks.integer("capacity", capacity),
            replay_ratio=checks.number("replay_ratio", replay_ratio, 0, 1),
            unit=unit,
            cut=SequenceCut(1 if length is None else length, burn_in),
            sampler=sampler_or_uniform(sampler),
            zero_state=checks.words("zero_state", zero_state),
            mode=checks.choice("mode", mode, ("independent", "lockstep")),
        )
        checks.integer("capacity, which counts steps,", capacity, self._settings.cut.length)
        self._rng = new_rng(seed)
        self._groups: dict[str, PolicyGroup] = {}
        self._is_by_policy = False  # Once a batch has come by policy id, all go out so.
        self._has_warned = False

    def __len__(self) -> int:
        """Return the number of steps held. Those of independent policies are added up."""
        with self._lock:
            return sum(len(group) for group in self._groups.values())

    def add(
        self,
        batch: Mapping[str, Any] | Batch,
        *,
        priority: ArrayLike | Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Copy in consecutive steps. A batch that is refused changes nothing.

        The steps that wait for a `sample` must fit in the capacity. An episode is complete if this
        call has its start and its end flag. It lacks its start if it continues one that was left
        out, which an id ("eps_id" or "episode") tells where there is one. It also does if a step
        counter ("t" or "step") that has been seen to restart does not begin at 0.

        Args:
            batch: A dict of columns, which may be nested, or a reader's `Batch`. A dict whose
                values are all dicts or `Batch`es is a batch for each policy id. With episodes as
                the unit, incomplete ones are left out, with one warning.
            priority: An error, as for `update_priorities`: one number, one for each step, or a
                dict of those by policy id. A sequence or an episode gets the mean size of its
                steps' errors. By default, units get the largest priority so far.
        """
        by_policy = is_by_policy(batch)
        rollouts = as_rollouts(batch if by_policy else {DEFAULT_POLICY: batch}, priority)
        rollouts_by_group: dict[str, dict[str, Rollout]] = {}
        for policy, rollout in rollouts.items():
            rollouts_by_group.setdefault(self._group_key(policy), {})[policy] = rollout

        with self._lock:
            groups = {key: self._group_for(key, given) for key, given in rollouts_by_group.items()}
            # Every group checks its steps before any group changes.
            checked = {key: groups[key].check(given) for key, given in rollouts_by_group.items()}
            for key, group in groups.items():
                group.add(checked[key])
            self._groups |= groups
            if by_policy:
                self._is_by_policy = True
            self._warn_of_dropped(sum(steps.dropped for steps in checked.values()))

    def sample(self, count: int | None = None, beta: float | None = None) -> dict[str, Any]:
        """Return the new units, then replayed ones. With nothing new, the columns have no rows.

        `count` is only for `replay_ratio=1`, where no new rows set the size. By default it is the
        number of units added since the last batch, and at least one. `beta` replaces the sampler's
        for this batch.
        """
        if count is not None:
            if self._settings.replay_ratio < 1:
                raise UsageError("the new rows and replay_ratio set a batch's size; give no count")
            count = checks.integer("count", count)
        if beta is not None:
            beta = checks.number("beta", beta, 0, 1)
        with self._lock:
            groups = [group for group in self._groups.values() if len(group)]
            if not groups:
                raise UsageError("the buffer is empty; add a batch before sampling")
            if not all(group.can_sample() for group in groups):
                raise UsageError("the buffer has no row that this sampler may draw; add some first")
            batches: dict[str, dict[str, Any]] = {}
            for group in groups:
                batches |= group.sample(count, self._rng, beta)
            return batches if self._is_by_policy else batches[DEFAULT_POLICY]

    def update_priorities(
        self, index: ArrayLike, errors: ArrayLike, policy: str = DEFAULT_POLICY
    ) -> None:
        """Set priorities from a batch's `index` and one error per step. Evicted units are ignored.

        A sequence or an episode gets the mean size of its learning steps' errors.
        """
        with self._lock:
            key = self._group_key(policy)
            if key not in self._groups:
                raise UsageError(f"there is no policy {policy!r}; {suggest(policy, self._groups)}")
            self._groups[key].update_priorities(index, errors)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of everything that decides what comes next."""
        with self._lock:
            return {
                "settings": self._state_settings(),
                "rng": self._rng.bit_generator.state,
                "is_plain": not self._is_by_policy,
                "stores": {key: group.state_dict() for key, group in self._groups.items()},
            }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the batches that a buffer with the same settings would have given next."""
        with self._lock:
            check_state(state, self._state_settings(), ("rng", "is_plain", "stores"))
            self._groups = {
                key: PolicyGroup.from_state_dict(self._settings, old_states.policy_group(saved))
                for key, saved in state["stores"].items()
            }
            self._rng.bit_generator.state = state["rng"]
            self._is_by_policy = not state["is_plain"]

    def _state_settings(self) -> dict[str, Any]:
        """Return what a saved state must agree with."""
        settings = dict(vars(self._settings))
        cut = settings.pop("cut")
        return {**settings, **vars(cut), **sampler_settings(self._settings.sampler)}

    def _group_key(self, policy: str) -> str:
        return _LOCKSTEP_GROUP if self._settings.mode == "lockstep" else policy

    def _group_for(self, key: str, rollouts: Mapping[str, Rollout]) -> PolicyGroup:
        """Return the group with this key, or a new one that the buffer does not hold yet."""
        if key in self._groups:
            return self._groups[key]
        layouts = {policy: rollout.layout for policy, rollout in rollouts.items()}
        return PolicyGroup(self._settings, layouts)

    def _warn_of_dropped(self, steps: int) -> None:
        if steps and not self._has_warned:
            self._has_warned = True
            log.warning(
                "warning: left out %s of an incomplete episode, and will do so again without a "
                'warning; add each episode whole and in order, or use unit="sequences"',
                counted(steps, "step"),
            )
