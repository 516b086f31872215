"""The presets of the cascade, and training one."""

from dataclasses import dataclass, replace

import numpy as np

from aamkit.fitters.cascade.coarse import train_coarse
from aamkit.fitters.cascade.experts import Course, train_experts
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.cascade.stages import Descriptor
from aamkit.fitters.protocol import Lesson, Preset


@dataclass(frozen=True)
class CascadeOptions:
    """The cascade has no options besides the preset."""


@dataclass(frozen=True)
class Plan:
    coarse: tuple[int, ...]
    starts: int
    experts: tuple[int, ...]
    side: int
    cells: int
    passes: int
    course: Course


PLANS: dict[Preset, Plan] = {
    "fast": Plan((20, 28, 40), 3000, (45, 80, 130), 11, 3, 1, Course(32, 4800, 4)),
    "default": Plan((20, 26, 34, 45), 4000, (45, 80, 130, 200), 18, 4, 2, Course(32, 6400, 5)),
    "accurate": Plan((20, 26, 34, 45), 8000, (45, 80, 130, 200), 18, 4, 3, Course(64, 25600, 5)),
}


def train_cascade(lesson: Lesson, options: CascadeOptions) -> Cascade:
    """Train the stages of the lesson's preset."""
    plan = PLANS[lesson.preset]
    course = replace(plan.course, views=plan.course.views // 2) if lesson.draft else plan.course
    coarse = tuple(
        train_coarse(lesson, [Descriptor(1 / n, 14, 3) for n in plan.coarse], plan.starts // (1 + lesson.draft))
    )
    experts = []
    for stage, n in enumerate(plan.experts):
        experts += [
            train_experts(lesson, Descriptor(1 / n, plan.side, plan.cells), np.array([1, 2.5]), course, stage)
        ] * plan.passes
        lesson.progress((stage + 1) / len(plan.experts))
    stiffness = lesson.tuned.stiffness if isinstance(lesson.tuned, Cascade) else 4.0
    return Cascade(lesson.shape, coarse, tuple(experts), stiffness, 0.0)
