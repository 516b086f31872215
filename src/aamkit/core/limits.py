"""The most that aamkit accepts. Each limit lies well above real use, and is checked before the work that it bounds."""

from aamkit.core.errors import LimitError

MAX_PIXELS = 250_000_000  # The largest phone cameras give 200 million.
MAX_LANDMARKS = 2_000  # The shape posterior is a dense matrix with twice as many rows; dense face meshes have 478.
MAX_LABEL_BYTES = 500_000_000  # Twice the size of COCO's own keypoint file.
MAX_LABELLED_POINTS = 50_000_000  # Objects times landmarks, missing ones included: 800 MB in memory.
MAX_TABLE_CELLS = 100_000_000  # Short rows count in full, since they are filled up.
MAX_EMBEDDED_PIXELS = 2_000_000_000  # Frames that a label file holds are all kept in memory.
MAX_NESTING = 64  # Label formats need fewer than ten levels.
MAX_COORDINATE = 10_000_000  # Far beyond any image's edge, and still a whole number of pixels in single precision.


def check_limit(amount: float, limit: int, what: str, mend: str) -> None:
    """Refuse an amount above its limit. `what` names the file or value and the thing counted."""
    if amount > limit:
        raise LimitError(f"{what} is {amount:,.0f}, above the limit of {limit:,}: {mend}")


def check_pixels(width: int, height: int, name: object) -> None:
    """Refuse an image or frame that is too large to decode."""
    check_limit(width * height, MAX_PIXELS, f"{name}: the number of pixels", "crop or shrink the image")


def check_points(objects: int, landmarks: int) -> None:
    """Refuse labels that are too many to hold."""
    check_limit(landmarks, MAX_LANDMARKS, "the number of landmarks", "use fewer points on each object")
    check_limit(objects * landmarks, MAX_LABELLED_POINTS, "objects times landmarks", "split the labels")
