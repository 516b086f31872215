"""The errors of dlib and of menpofit's patch AAM, on the real sets in which no point is missing. It takes long."""

from harness import DATA, SETS, Rows, peer

GAPPED = ("runner", "rats", "flies")
# dlib's setting for small sets does better on all but these.
LARGE = (("studio-faces", "train"), ("wild-faces", "train"), ("skulls", "train"))


def measure() -> Rows:
    for name, split in (each for each in SETS if each[0] not in GAPPED):
        for setting in ("dlib" if (name, split) in LARGE else "dlib-small", "menpofit"):
            if result := peer(setting, name, DATA / name / f"{split}.json"):
                yield f"{name}/{split}, {setting}: mean", result["mean"], "error"
