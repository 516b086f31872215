"""Active Appearance and Active Shape Models: learn, find, fit and track any deformable object.

The public names are listed in `__init__.pyi`. Each is imported on first use, so the command need not wait for Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
