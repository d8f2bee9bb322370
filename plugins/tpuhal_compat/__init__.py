"""Stand-ins for the vendor's Python interfaces: `from tpuhal_compat import sail`."""

from tpuhal_compat import sail

__all__ = ["sail"]
