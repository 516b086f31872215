"""Which edits a made portrait gets, and how strong they are."""

from dataclasses import dataclass, replace

import numpy as np
import scene
from eyes import eyes_show, make_up, move_lids, paint_eyeball
from head import Head, fill_mouth
from portraits import Portrait, pose_of

SIDES = ("right", "left")
# Portraits that are turned by more degrees than this hide too much of their eyes and mouth to be given expressions.
MOST_EDITED_YAW = 30
OPEN_MOUTH, WIDE_MOUTH = 0.035, 0.18  # gaps between the lips: one that shows teeth, and one whose inside is lent


@dataclass(frozen=True, kw_only=True)
class Variety:
    """The share of made portraits that gets each edit, and the widest made turns in degrees."""

    blink: float = 0.26
    wink: float = 0.08
    squint: float = 0.12
    stare: float = 0.12
    gaze: float = 0.15
    jaw: float = 0.38
    pout: float = 0.14
    grimace: float = 0.3
    lopsided: float = 0.25
    brows: float = 0.35
    turn: float = 0.45
    make_up: float = 0.2
    lipstick: float = 0.15
    tongue: float = 0.08
    glasses: float = 0.12
    hat: float = 0.09
    hand: float = 0.04
    thing: float = 0.04
    background: float = 0.4
    side_light: float = 0.2
    shadow: float = 0.08
    blur: float = 0.12
    dim: float = 0.08
    yaw: float = 56.0
    pitch: float = 32.0


class Editor:
    """Makes new portraits from some, which are also all that it borrows from."""

    def __init__(self, portraits: list[Portrait], head: Head, variety: Variety):
        self._portraits, self._head, self._variety = portraits, head, variety
        self._mouths = [each for each in portraits if each.mouth_gap > WIDE_MOUTH and self._editable(each)]

    def edit(self, original: Portrait, rng: np.random.Generator, view=None) -> Portrait:
        """A portrait with edits drawn at random; turned to a `view` of yaw and pitch, if one is given."""
        variety = self._variety
        portrait, amounts = replace(original, picture=original.picture.astype(np.float32)), {}
        if self._editable(original):
            portrait, amounts = self._eyes(portrait, rng), self._expression(original, rng)
            portrait = make_up(portrait, rng) if rng.random() < variety.make_up else portrait
        if view is None and rng.random() < variety.turn:
            view = self._view(original, rng)
        portrait, depth = self._head.posed(portrait, amounts, view, rng.uniform(-0.03, 0.12))
        if portrait.mouth_gap > original.mouth_gap + OPEN_MOUTH:
            donors = [each for each in self._mouths if 0.7 < each.mouth_gap / portrait.mouth_gap < 1.4]
            lent = donors and rng.random() < min(len(donors) / 10, 0.6)
            portrait = fill_mouth(portrait, donors[rng.integers(len(donors))] if lent else None, rng)
        other = self._portraits[rng.integers(len(self._portraits))]
        for share, edit in (
            (variety.lipstick, lambda each: scene.wear_lipstick(each, rng)),
            (variety.tongue, lambda each: scene.show_tongue(each, rng)),
            (variety.background, lambda each: scene.new_background(each, depth, other, rng)),
            (variety.side_light, lambda each: scene.side_light(each, depth, rng)),
            (variety.glasses, lambda each: scene.wear_glasses(each, self._head.mean, rng)),
            (variety.hat, lambda each: scene.wear_hat(each, other, rng)),
            (variety.hand, lambda each: scene.hold_hand(each, rng)),
            (variety.thing, lambda each: scene.hold_object(each, other, rng)),
            (variety.shadow, lambda each: scene.cast_shadow(each, rng)),
            (variety.blur, lambda each: scene.blur(each.picture, rng)),
            (variety.dim, lambda each: scene.dim(each.picture, rng)),
        ):
            if rng.random() < share:
                portrait = replace(portrait, picture=edit(portrait).astype(np.float32))
        return replace(portrait, picture=np.rint(portrait.picture).clip(0, 255).astype(np.uint8))

    def _editable(self, portrait):
        return abs(pose_of(portrait.mesh, self._head.mean)[0]) < MOST_EDITED_YAW

    def _view(self, portrait, rng):
        """Any view, but never far back against the portrait's own turn, which would stretch its hidden side."""
        own = pose_of(portrait.mesh, self._head.mean)[0]
        yaw = rng.choice((-1, 1)) * rng.random() ** 2 * self._variety.yaw
        pitch = rng.triangular(-1, 0, 1) * self._variety.pitch
        return (np.copysign(max(abs(yaw), abs(own) - 5), own) if abs(own) > 10 else yaw), pitch

    def _eyes(self, original, rng):
        variety, portrait = self._variety, original
        shares = [variety.blink, variety.wink, variety.squint, variety.stare, variety.gaze]
        kind = rng.choice(["blink", "wink", "squint", "stare", "gaze", "none"], p=[*shares, 1 - sum(shares)])
        if kind == "none" or not eyes_show(original):
            return original
        closure, lift = {
            "blink": (min(rng.uniform(0.25, 1.7), 1), rng.uniform(0, 0.2)),
            "wink": (rng.uniform(0, 0.3), rng.uniform(0, 0.2)),
            "squint": (rng.uniform(0, 0.5), rng.uniform(0.15, 0.45)),
            "stare": (-rng.uniform(0.15, 0.7), -rng.uniform(0, 0.15)),
            "gaze": (rng.uniform(-0.15, 0.25), 0.0),
        }[kind]
        gaze = rng.uniform(-1, 1, 2) * (1.0, 0.4) * (kind == "gaze" or rng.random() < 0.3)
        crossing = rng.uniform(0, 0.9) * (rng.random() < 0.15)
        shut, look = rng.integers(2) if kind == "wink" else None, rng.integers(2**31)
        for eye in (0, 1):
            lids = (1.0, rng.uniform(0.1, 0.6)) if eye == shut else (closure, lift)
            portrait = move_lids(portrait, eye, *lids, np.random.default_rng(look))
            if kind in ("stare", "gaze"):
                own = np.add(gaze, (crossing * (1 - 2 * eye), 0))
                portrait = paint_eyeball(portrait, original, eye, own.clip(-1.1, 1.1), np.random.default_rng(look))
        return portrait

    def _expression(self, portrait, rng):
        """How much of each of the head's moves, in eye distances."""
        variety, amounts = self._variety, {}

        def both(name, amount, difference):
            amounts.update({f"{side}_{name}": amount + rng.normal(0, difference) for side in SIDES})

        if rng.random() < variety.jaw:
            opening = max(0.52 * rng.random() ** 1.3 + 0.04 - portrait.mouth_gap, 0)
            jaw, upper_lip, lower_lip = opening * rng.dirichlet((6, 1, 1.3))
            amounts |= {"jaw": jaw, "upper_lip": min(upper_lip, 0.06), "lower_lip": min(lower_lip, 0.08)}
            amounts |= {"pout": rng.uniform(-0.04, 0.05) + 0.1 * opening, "jaw_sideways": rng.normal(0, 0.02)}
            amounts["full_lips"] = rng.uniform(-0.025, 0.01)
        if portrait.mouth_gap < 2 * OPEN_MOUTH and rng.random() < 1.5 * variety.pout:
            amounts |= {
                "pout": rng.uniform(0.04, 0.11) - 0.08 * amounts.get("jaw", 0),
                "full_lips": rng.uniform(0, 0.05),
            }
            amounts["mouth_up"] = rng.uniform(-0.01, 0.04)
            both("cheek", rng.uniform(-0.03, 0.07), 0.015)
        elif rng.random() < variety.grimace:
            both("smile", rng.uniform(-0.08, 0.1), 0.025)
            both("stretch", rng.uniform(-0.03, 0.06), 0.025)
            amounts |= {"mouth_up": rng.normal(0, 0.02), "full_lips": rng.uniform(-0.06, 0.01)}
        if rng.random() < variety.lopsided:
            shift = rng.uniform(-0.17, 0.17)
            amounts |= {"mouth_sideways": shift, "mouth_tilt": rng.normal(-0.25 * shift, 0.03)}
            amounts["jaw_sideways"] = rng.uniform(-0.1, 0.5) * shift
            amounts |= {"lower_lip_sideways": rng.normal(0, 0.03), "nose_sideways": rng.uniform(0, 0.15) * shift}
            for move in ("sneer", "droop"):
                amounts[f"{rng.choice(SIDES)}_{move}"] = max(rng.uniform(-0.1, 0.1), 0)
        if rng.random() < variety.brows:
            both("brow", rng.uniform(-0.04, 0.11), 0.02)
            both("arch", rng.uniform(-0.04, 0.06), 0.02)
            both("frown", rng.uniform(-0.03, 0.06), 0.005)
        return amounts
