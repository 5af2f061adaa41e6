"""Shared GPUs: a plugin that comes in the box, written on the public API alone."""

from extender.gpu.fit import SharedGpuFits
from extender.gpu.packing import SharedGpuPacking

__all__ = ["SharedGpuFits", "SharedGpuPacking"]
