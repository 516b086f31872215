"""Drawn heads and walkers: images and videos whose truth is known exactly."""

from aamkit.demo.head import Portrait
from aamkit.demo.sets import draw_heads, draw_portraits
from aamkit.demo.video import Frame, draw_video
from aamkit.demo.walkers import draw_walkers

__all__ = ["Frame", "Portrait", "draw_heads", "draw_portraits", "draw_video", "draw_walkers"]
