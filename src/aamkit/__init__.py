"""Active Appearance and Active Shape Models for any deformable object."""
