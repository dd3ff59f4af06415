"""Writes a page and reads its markup, for the tests that need no browser."""

import base64
import io
import json
import re

import numpy as np
from helpers import cli
from PIL import Image


def page_of(path, *options):
    """The markup of each section of a page, by its id. All before the first is under "head"."""
    file = path.with_name("page.html")
    assert cli("inspect", path, "--html", file, *options).status == 0
    assert file.stat().st_size < 15_000_000
    head, *sections = file.read_text("utf-8").replace("\n", " ").split('<section id="')
    return {"head": head} | {section.partition('"')[0]: section for section in sections}


def figures_of(sections, having=""):
    return [one for one in sections["transitions"].split("<figure")[1:] if having in one]


def decoded(pictures):
    return np.array([np.asarray(Image.open(io.BytesIO(base64.b64decode(one)))) for one in pictures])


def pixels(figure):
    return decoded(re.findall(r'image/png;base64,([^"]*)', figure))


def lanes(sections):
    """The number of marks in each lane of the only timeline, by the lane's label."""
    (legend,) = re.findall(r'class="legend">(.*?)</div>', sections["watch"])
    marks = [svg.count("z") for svg in re.findall(r'class="lane .*?</svg>', sections["watch"])]
    return dict(zip(re.findall(r">([^<]*)</span>", legend), marks, strict=True))


def player_data(sections):
    (data,) = re.findall(r'application/json">(.*?)</script>', sections["watch"])
    return json.loads(data)


def stacks(figure):
    """The frames of each stack in a transition, by its key."""
    parts = re.findall(
        r'class="stack [^>]*>\s*<small[^>]*>([^<,]*)[^<]*</small>(.*?)</div>', figure
    )
    return {label.strip(): pixels(images) for label, images in parts}
