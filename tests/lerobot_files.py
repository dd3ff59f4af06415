"""Writes small synthetic LeRobot datasets, whose frames and numbers carry their episode and row.

Camera c of episode e shows `painted(e, 1000 * c + row)`. The action of a row is (e, row), and its
state is (e, row, 1/3).
"""

import functools
import io
import json
import os
import tempfile
from itertools import accumulate
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import cli, painted, read_paint

import demoprep

FPS = 10
SIZE = (64, 64)
FRONT = "observation.images.front"
WRIST = "observation.images.wrist"
TASKS = ["pick up the cube", "put it down"]
V2_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
V3_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
V3_EPISODES = "meta/episodes/chunk-000/file-000.parquet"

os.environ.setdefault("SVT_LOG", "1")
_OPTIONS = {
    "libsvtav1": {"g": "2", "svtav1-params": "lp=1"},
    "libx264": {"g": "7", "bf": "2", "sc_threshold": "0"},  # Episodes start between key frames.
    "libx265": {"x265-params": "log-level=none:pools=none:keyint=7"},
    "mpeg4": {"g": "7", "bf": "2"},
}


def video_of(paints, codec="libx264", fps=FPS, size=SIZE, pixels="yuv420p", first_stamp=0):
    """The bytes of an MP4 with a frame for each (episode, tick)."""
    return _video_of(tuple(paints), codec, fps, size, pixels, first_stamp)


@functools.cache
def _video_of(paints, codec, fps, size, pixels, first_stamp):
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream(codec, fps, options=_OPTIONS.get(codec))
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.pix_fmt = pixels
        stream.codec_context.thread_count = 1
        for stamp, paint in enumerate(paints, start=first_stamp):
            frame = av.VideoFrame.from_ndarray(painted(*paint, size))
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def joined(videos):
    """The bytes of an MP4 with the packets of these, and its index first, as LeRobot joins them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "joined.mp4")
        with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
            stream = None
            offset = 0
            for video in videos:
                with av.open(io.BytesIO(video)) as part:
                    stream = stream or container.add_stream_from_template(part.streams.video[0])
                    for packet in filter(lambda packet: packet.size, part.demux()):
                        packet.pts += offset
                        packet.dts += offset
                        packet.stream = stream
                        container.mux(packet)
                    offset += part.streams.video[0].duration
        return path.read_bytes()


def paints_of(episode, rows, camera=0):
    return [(episode % 16, 1000 * camera + row) for row in range(rows)]


def image_column(images, suffix=".png"):
    """LeRobot's column of image files, for RGB or one-channel arrays."""
    in_bgr = [image[..., ::-1] if image.ndim == 3 else image for image in images]
    files = [cv2.imencode(suffix, image)[1].tobytes() for image in in_bgr]
    return pa.array([{"bytes": data, "path": f"frame{suffix}"} for data in files])


def episode_columns(episode, rows, first_index=0):
    numbers = np.arange(rows)
    return {
        "action": pa.array([[episode, row] for row in range(rows)], pa.list_(pa.float32(), 2)),
        "observation.state": [[episode, row, 1 / 3] for row in range(rows)],
        "timestamp": (numbers / FPS).astype(np.float32),
        "frame_index": numbers,
        "episode_index": np.full(rows, episode),
        "index": first_index + numbers,
        "task_index": np.full(rows, episode % 2),
    }


def write_lerobot(
    root,
    lengths=(9, 12, 10),
    version="v3.0",
    *,
    cameras=(FRONT,),
    codec="libx264",
    per_file=1000,
    columns=None,
):
    """Write a dataset, and return its folder.

    Args:
        codec: An encoder of FFmpeg, or ".png" or ".jpg" for images in the Parquet files.
        per_file: How many episodes share a file in version 3.
        columns: A function of an episode and its rows, which gives columns to add, or None for
            those to remove.
    """
    is_v3 = version == "v3.0"
    has_images = codec.startswith(".")
    first_indices = list(accumulate(lengths, initial=0))
    per_file = per_file if is_v3 else 1
    entries = []
    for file, first in enumerate(range(0, len(lengths), per_file)):
        episodes = range(len(lengths))[first : first + per_file]
        tables = []
        for episode in episodes:
            rows = lengths[episode]
            table = episode_columns(episode, rows, first_indices[episode])
            for camera, key in enumerate(cameras if has_images else ()):
                images = [painted(*paint, SIZE) for paint in paints_of(episode, rows, camera)]
                table[key] = image_column(images, codec)
            table |= columns(episode, rows) if columns else {}
            tables.append(pa.table({key: one for key, one in table.items() if one is not None}))

            entry = {"episode_index": episode, "tasks": [TASKS[episode % 2]], "length": rows}
            if is_v3:
                start = (first_indices[episode] - first_indices[first]) / FPS
                entry |= _place(file, start, rows, () if has_images else cameras)
            entries.append(entry)
        write_table(data_path(root, file, version), pa.concat_tables(tables))
        for camera, key in enumerate(() if has_images else cameras):
            paints = [one for e in episodes for one in paints_of(e, lengths[e], camera)]
            write_bytes(video_path(root, file, version, key), video_of(paints, codec))

    _write_meta(root, version, entries, dict.fromkeys(cameras, "image" if has_images else "video"))
    return root


def data_path(root, file, version="v3.0"):
    return root / _filled(V3_DATA if version == "v3.0" else V2_DATA, file)


def video_path(root, file, version="v3.0", key=FRONT):
    return root / _filled(V3_VIDEO if version == "v3.0" else V2_VIDEO, file, key)


def write_bytes(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def read_table(path):
    with pq.ParquetFile(path, pre_buffer=False) as file:
        return file.read(use_threads=False)


def edit_info(root, features=None, **keys):
    path = root / "meta/info.json"
    info = json.loads(path.read_text()) | keys
    info["features"] |= features or {}
    path.write_text(json.dumps(info))


def edit_episodes(root, edit):
    """Pass each row of version 3's list of episodes through a function."""
    entries = read_table(root / V3_EPISODES).to_pylist()
    write_table(root / V3_EPISODES, pa.Table.from_pylist(list(map(edit, entries))))


def convert(root, out, *flags):
    result = cli("convert", root, out, *flags)
    assert result.status == 0, result.err
    return result


def steps_of(out):
    """Every step of a converted dataset, as windows of one."""
    return demoprep.open(out).windows()[:]


def assert_aligned(out, lengths=None):
    """Check each step of a converted dataset, given its episodes' lengths by number. Return it."""
    lengths = lengths or {0: 9, 1: 12, 2: 10}
    expected = np.array([(episode, row) for episode in lengths for row in range(lengths[episode])])
    steps = steps_of(out)
    np.testing.assert_array_equal(steps.controls["vector"][:, 0], expected)
    assert steps.obs["state"][:, 0].tolist() == [[*step, 1 / 3] for step in expected.tolist()]
    dataset = demoprep.open(out)
    for number, camera in enumerate(dataset.cameras):
        episodes, ticks = read_paint(steps.obs[camera][:, 0])
        np.testing.assert_array_equal(episodes, expected[:, 0] % 16)
        np.testing.assert_array_equal(ticks, 1000 * number + expected[:, 1])
    return dataset


def _filled(template, file, key=""):
    numbers = {"episode_chunk": 0, "chunk_index": 0, "episode_index": file, "file_index": file}
    return template.format(video_key=key, **numbers)


def _place(file, start, rows, cameras):
    place = {"data/chunk_index": 0, "data/file_index": file}
    for key in cameras:
        place[f"videos/{key}/chunk_index"] = 0
        place[f"videos/{key}/file_index"] = file
        place[f"videos/{key}/from_timestamp"] = start
        place[f"videos/{key}/to_timestamp"] = start + rows / FPS
    return place


def _write_meta(root, version, entries, cameras):
    is_v3 = version == "v3.0"
    features = {
        "action": {"dtype": "float32", "shape": [2], "names": {"motors": ["episode", "row"]}},
        "observation.state": {"dtype": "float64", "shape": [3], "names": ["a", "b", "c"]},
    }
    for key, dtype in cameras.items():
        names = ["height", "width", "channels"]
        features[key] = {"dtype": dtype, "shape": [*SIZE, 3], "names": names}
    info = {
        "codebase_version": version,
        "robot_type": "synthetic",
        "fps": FPS,
        "total_episodes": len(entries),
        "chunks_size": 1000,
        "data_path": V3_DATA if is_v3 else V2_DATA,
        "video_path": V3_VIDEO if is_v3 else V2_VIDEO,
        "features": features,
    }
    write_bytes(root / "meta/info.json", json.dumps(info, indent=1).encode())
    tasks = [{"task_index": number, "task": task} for number, task in enumerate(TASKS)]
    if is_v3:
        write_table(root / V3_EPISODES, pa.Table.from_pylist(entries))
        write_table(root / "meta/tasks.parquet", pa.Table.from_pylist(tasks))
        return
    for name, lines in {"episodes": entries, "tasks": tasks}.items():
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(one) + "\n" for one in lines))
