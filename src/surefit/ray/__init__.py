"""Batches on many machines. Ray Data schedules the blocks, and does a lost worker's block again."""

from surefit.base.errors import needs_extra
from surefit.base.waiting import waiting

with needs_extra("ray"), waiting("Loading Ray"):
    from surefit.ray.cluster import connected
    from surefit.ray.engine import RayEngine
    from surefit.ray.stage import extract

__all__ = ["RayEngine", "connected", "extract"]
