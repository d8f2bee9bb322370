"""OpenCV, or an error that says how to get it."""

from tpuhal import BackendError

try:
    import cv2
except ImportError as error:
    raise BackendError(f"the stand-in for maix needs OpenCV: pip install 'tpuhal[exec]' ({error})") from error

__all__ = ["cv2"]
