"""Make the face model that ships with aamkit.

    python scripts/face_model/make.py PORTRAITS [MODEL]

PORTRAITS has a folder for each source, with its pictures and a `points.npz`. MODEL is the package's own by default.
"""

import argparse
from pathlib import Path

from portraits import read_portraits
from recipe import make_model

SHIPPED = Path(__file__).resolve().parents[2] / "src" / "aamkit" / "models" / "face.aam"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make the face model.")
    parser.add_argument("portraits", type=Path)
    parser.add_argument("model", type=Path, nargs="?", default=SHIPPED)
    arguments = parser.parse_args()
    model = make_model(list(read_portraits(arguments.portraits)))
    model.save(arguments.model)
    print(f"{model}: {arguments.model}, {arguments.model.stat().st_size / 1e6:.1f} MB")
