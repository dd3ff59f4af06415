"""Buffers and iterators that threads share give whole rows, and survive copies and forks."""

import copy
import itertools
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, id_episodes

import demoprep
from demoprep.replay import MixInBuffer, Prioritized, Replay, RingBuffer, SequenceReplay, lanes

forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    out = tmp_path_factory.mktemp("threads") / "out"
    return demoprep.convert(id_episodes([90, 7, 120, 33]), out, jobs=1)


class Steps:
    """Fills a `Replay` or a `SequenceReplay` with steps whose fields all hold their number."""

    def __init__(self, kind, **options):
        self.make = lambda: kind(capacity=12, sampler=Prioritized(), **options)

    def add(self, buffer, n):
        buffer.add({"n": n}, n % 3, n, {"n": n + 1}, terminated=n % 7 == 6, extras={"n": n})

    def check(self, buffer):
        batch = buffer.sample(16)
        valid = getattr(batch, "valid", True)
        assert np.array_equal(batch.obs["n"], batch.reward)
        assert np.array_equal(batch.extras["n"], batch.reward)
        assert np.array_equal(batch.next_obs["n"], batch.reward + valid)
        buffer.update_priorities(batch.index, np.ones(16))


class MixedRows:
    def make(self):
        return MixInBuffer(12, 1, sampler=Prioritized())

    def add(self, buffer, n):
        buffer.add({"a": [n], "b": {"c": [n]}})

    def check(self, buffer):
        batch = buffer.sample(16)
        assert batch["a"].tolist() == batch["b"]["c"].tolist() == batch["index"].tolist()
        buffer.update_priorities(batch["index"], np.ones(16))


class RingRows:
    def make(self):
        return RingBuffer(["a", "b"], 12)

    def add(self, buffer, n):
        buffer.append((n, np.full(2000, n)))

    def check(self, buffer):
        _, rows = buffer.sample(12)
        assert (rows["b"] == rows["a"][:, None]).all()


every_buffer = pytest.mark.parametrize(
    "user",
    [Steps(Replay), Steps(SequenceReplay, length=3, burn_in=1), MixedRows(), RingRows()],
    ids=["Replay", "SequenceReplay", "MixInBuffer", "RingBuffer"],
)


def while_adding(user, learn, times):
    """Call `learn(buffer)` so often, while another thread adds without a pause."""
    buffer, stop = user.make(), threading.Event()
    for n in range(12):
        user.add(buffer, n)

    def act():
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(12)):
            user.add(buffer, n)

    with ThreadPoolExecutor(1) as pool:
        actor = pool.submit(act)
        try:
            for _ in range(times):
                learn(buffer)
        finally:
            stop.set()
        actor.result()


def exit_code_of_fork(work):
    """Where there is no fork, as on Windows, a thread does the work."""
    if sys.platform == "win32":
        work()
        return 0
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


@every_buffer
def test_rows_are_whole(user):
    while_adding(user, user.check, times=150)


@every_buffer
def test_states_and_copies_in_mid_run_are_whole(user):
    def learn(buffer):
        restored = user.make()
        restored.load_state_dict(buffer.state_dict())
        for twin in restored, pickle.loads(pickle.dumps(buffer)), copy.deepcopy(buffer):
            user.check(twin)

    while_adding(user, learn, times=8)


@forks
@every_buffer
def test_a_fork_in_mid_run_gets_whole_rows(user):
    def learn(buffer):
        assert exit_code_of_fork(lambda: user.check(buffer)) == 0

    while_adding(user, learn, times=4)


@forks
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_fork_does_not_wait_for_ever_for_a_call_that_waits_for_it(dataset, monkeypatch):
    monkeypatch.setattr("demoprep.reader.locking._FORK_WAIT_SECONDS", 0.01)
    inside, forked = threading.Event(), threading.Event()

    def share(batch):
        if threading.current_thread().name.startswith("learner"):
            inside.set()
            forked.wait()
        return 0.5

    replay = Replay(dataset, capacity=9, demo_fraction=share)
    obs = {"pov": np.ones((2, 2, 3), np.uint8), "tick": 0, "place": [0.0, 0.0]}
    replay.add(obs, 0, 0.0, obs)
    with ThreadPoolExecutor(1, "learner") as pool:
        pool.submit(replay.sample, 4)
        inside.wait()
        code = exit_code_of_fork(lambda: replay.sample(4))
        forked.set()
    assert code == 0


class Trainer:
    def __init__(self, dataset):
        self.replay = Replay(dataset, demo_fraction=self.share)

    def share(self, batch):
        return 0.5


def test_a_buffer_pickles_with_the_owner_of_its_schedule(dataset):
    trainer = Trainer(dataset)
    twin = pickle.loads(pickle.dumps(trainer))
    assert_same(twin.replay.sample(5), trainer.replay.sample(5))


def drained_by_threads(iterators):
    with ThreadPoolExecutor(len(iterators)) as pool:
        return list(pool.map(list, iterators))


@pytest.mark.parametrize("prefetch", [0, 3])
def test_threads_that_share_an_iterator_get_each_row_once(dataset, prefetch):
    batches = dataset.batches(3, shuffle="transitions", epochs=2, prefetch=prefetch)
    seen = []
    for batch in itertools.chain(*drained_by_threads([batches] * 4)):
        assert_same(batch, dataset[batch.index])
        seen += batch.index.tolist()
    assert sorted(seen) == sorted([*range(len(dataset))] * 2)


@pytest.mark.parametrize("prefetch", [0, 3])
def test_threads_that_share_lanes_get_each_step_once(dataset, prefetch):
    batches = lanes(dataset, 2, 4, epochs=2, prefetch=prefetch)
    seen = []
    for batch in itertools.chain(*drained_by_threads([batches] * 4)):
        for lane, step in np.argwhere(batch.valid):
            seen.append((batch.episode[lane], batch.step[lane, step]))
    steps = [(n, step) for n, one in enumerate(dataset.episodes) for step in range(one.steps)]
    assert sorted(seen) == sorted(steps * 2)


def test_threads_read_one_dataset_with_recycled_memory_and_copying_threads(out):
    frames = np.arange(41, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((64, 64, 3), np.uint8)
    episode = demoprep.Trajectory("run", np.zeros(40, int), np.zeros(40), frames)
    demoprep.convert([episode], out, jobs=1)
    shared = demoprep.open(out, frame_stack=1, threads=2)

    def read(seed):
        rng = np.random.default_rng(seed)
        for _ in range(8):
            rows = rng.integers(40, size=200)
            assert (shared[rows].obs["pov"].reshape(200, -1) == rows[:, None]).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, range(4)))


class Learner:
    """Owns a buffer that points back to it."""

    def __init__(self, attribute):
        self.buffer = RingBuffer(["reward"], 3)
        self.buffer.append([7])
        setattr(self.buffer, attribute, self)


@pytest.mark.parametrize("attribute", ["learner", "_learner"])
def test_a_buffer_that_points_back_to_its_owner_pickles(attribute):
    restored = pickle.loads(pickle.dumps(Learner(attribute)))
    assert getattr(restored.buffer, attribute).buffer is restored.buffer
    assert restored.buffer.get_batch([0])["reward"].tolist() == [7]


def test_what_a_user_attached_keeps_its_identity_in_a_pickle():
    restored = pickle.loads(pickle.dumps(Learner("learner")))
    assert restored.buffer.learner is restored
