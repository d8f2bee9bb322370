"""sail's Bmcv. Its operations are OpenCV's, and may differ from the chip's video hardware."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tpuhal import files
from tpuhal.numerics import Array
from tpuhal_adapters.spans import Span
from tpuhal_compat.sail import pixels
from tpuhal_compat.sail.codecs import decode_picture, encode_picture
from tpuhal_compat.sail.drawing import Canvas, Drawing
from tpuhal_compat.sail.enums import Dtype, Format, ImgDtype, image_type, tensor_type
from tpuhal_compat.sail.errors import SailBMImageError
from tpuhal_compat.sail.geometry import Geometry, mapped, store
from tpuhal_compat.sail.handle import Handle
from tpuhal_compat.sail.image import BMImage, Images, from_pixels, images_of
from tpuhal_compat.sail.opencv import cv2
from tpuhal_compat.sail.overloads import overloaded
from tpuhal_compat.sail.tensor import DEVICE, Tensor, attach, nearest, values
from tpuhal_exec import Partial

AlphaBeta = Sequence[Sequence[float]]

_TENSOR_FORMATS = {
    ("nchw", False): Format.FORMAT_BGR_PLANAR,
    ("nchw", True): Format.FORMAT_RGB_PLANAR,
    ("nhwc", False): Format.FORMAT_BGR_PACKED,
    ("nhwc", True): Format.FORMAT_RGB_PACKED,
}


class Bmcv(Geometry, Drawing, Partial):
    """Image operations. Those that take a BMImage also take an array of images, and then give one."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def get_handle(self) -> Handle:
        return self._handle

    def get_bm_image_data_format(self, dtype: Dtype) -> ImgDtype:
        return image_type(dtype)

    def get_bm_data_type(self, fmt: ImgDtype) -> Dtype:
        return tensor_type(fmt)

    def bm_image_to_tensor(self, img: Images, tensor: Tensor | None = None) -> Tensor | None:
        """Make the image's memory the device copy of `tensor`, or of a new tensor that is returned."""
        first = images_of(img)[0]
        if first.format() not in (*_TENSOR_FORMATS.values(), Format.FORMAT_GRAY):
            raise SailBMImageError(f"{first} cannot be a tensor; convert it to planar or packed RGB first")
        depth = first.stored.size // (first.height() * first.width())
        shape = (*first.size, depth) if first.format() in pixels.PACKED else (depth, *first.size)
        dtype, memory = tensor_type(first.dtype()), Span.borrowed(img.stored.view(np.uint8), img)
        result = attach(
            Tensor(self._handle, [0], dtype) if tensor is None else tensor, (img.COUNT, *shape), dtype, memory
        )
        return result if tensor is None else None

    def mat_to_bm_image(self, input_array: Array, img: BMImage | None = None) -> BMImage | int:
        """A copy of OpenCV's pixels, as a new image or in `img`."""
        values = np.asarray(input_array)
        if values.dtype != np.uint8 or values.shape[2:] != (3,):
            raise SailBMImageError(
                f"a Mat is rows x columns x 3 bytes, not {values.dtype}{list(values.shape)}"
            )
        result = from_pixels(self._handle, values)
        if img is None:
            return result
        vars(img).update(vars(result))
        return 0

    def _tensor_to_bm_image(self, tensor: Tensor, bgr2rgb: int = False, layout: str = "nchw") -> Images:
        self._tensor_into(tensor, image := BMImage(), bgr2rgb, layout)
        return image

    def _tensor_as(self, tensor: Tensor, format: Format) -> Images:
        return self._tensor_to_bm_image(tensor, format)

    def _tensor_into(self, tensor: Tensor, img: Images, bgr2rgb: int = False, layout: str = "nchw") -> None:
        """`bgr2rgb` only names the channels. In its place may stand a Format."""
        format = bgr2rgb if isinstance(bgr2rgb, Format) else _TENSOR_FORMATS.get((layout, bool(bgr2rgb)))
        if format is None or len(shape := tensor.shape()) != 4:
            raise SailBMImageError(
                f"an image needs a tensor of four axes, as nchw or nhwc; not {tensor.shape()}, {layout}"
            )
        height, width = shape[1:3] if format in pixels.PACKED else shape[2:]
        img.create(self._handle, height, width, format, image_type(tensor.dtype()))
        img.stored[:] = values(
            tensor, DEVICE if tensor.own_dev_data() else nearest(tensor), [img.stored.size]
        )

    def _tensor_into_as(self, tensor: Tensor, img: Images, format: Format) -> None:
        self._tensor_into(tensor, img, format)

    def _convert_format(self, input: Images, image_format: Format = Format.FORMAT_BGR_PLANAR) -> Images:
        return store(input, [image.read() for image in images_of(input)], format=Format(image_format))

    def _convert_format_into(self, input: Images, output: Images) -> int:
        store(input, [image.read() for image in images_of(input)], output, format=Format.FORMAT_BGR_PLANAR)
        return 0

    def yuv2bgr(self, input: Images) -> Images:
        return self._convert_format(input)

    def _convert_to(self, input: Images, alpha_beta: AlphaBeta) -> Images:
        self._convert_to_into(input, output := type(input)(), alpha_beta)
        return output

    def _convert_to_into(self, input: Images, output: Images, alpha_beta: AlphaBeta) -> int:
        """Each channel, in the result's order, becomes `alpha * x + beta`."""
        first = images_of(input)[0]
        format = (output.images[0] if output.images else first).format()
        order = (pixels.PLANAR | pixels.PACKED).get(format, "")
        if len(order) not in (1, 3) or np.shape(alpha_beta) != (3, 2):
            raise SailBMImageError(
                f"convert_to takes RGB or grey images and three pairs, not {first} and {alpha_beta}"
            )
        alpha, beta = np.array([alpha_beta[max(0, order.find(colour))] for colour in "BGR"], np.float32).T
        store(input, [image.read() * alpha + beta for image in images_of(input)], output, format=format)
        return 0

    def image_add_weighted(
        self,
        input1: BMImage,
        alpha: float,
        input2: BMImage,
        beta: float,
        gamma: float,
        output: BMImage | None = None,
    ) -> Images | int:
        if input1.data().size != input2.data().size:
            raise SailBMImageError(f"cannot add {input1.data()} and {input2.data()}")
        total = (
            input1.data().read() * np.float32(alpha)
            + input2.data().read() * np.float32(beta)
            + np.float32(gamma)
        )
        result = store(input1, [total], output, format=input1.format())
        return result if output is None else 0

    def gaussian_blur(self, input: BMImage, kw: int, kh: int, sigmaX: float, sigmaY: float = 0.0) -> Images:
        return mapped(
            input, lambda each: cv2.GaussianBlur(each, (kw, kh), sigmaX, sigmaY=sigmaY), format=input.format()
        )

    def nms(self, input: Array, threshold: float) -> Array:
        """Of rows (left, top, right, bottom, score), those that no better one overlaps by more than this."""
        rows = np.asarray(input, np.float32).reshape(-1, 5)
        boxes = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2] + 1])
        ranks = 1 + rows[:, 4].argsort().argsort()  # OpenCV would drop scores that are not positive.
        return rows[np.array(cv2.dnn.NMSBoxes(boxes.tolist(), ranks.tolist(), 0, threshold), np.intp).ravel()]

    def imread(self, filename: str) -> BMImage:
        with files.reporting("read", filename):
            return from_pixels(self._handle, decode_picture(Path(filename).read_bytes(), str(filename)))

    def imdecode(self, jpeg_data: bytes) -> BMImage:
        return from_pixels(self._handle, decode_picture(jpeg_data, "the data"))

    def imencode(self, ext: str, img: Canvas) -> Array:
        return encode_picture(ext, img)

    def imwrite(self, filename: str, image: Canvas, params: Sequence[int] = ()) -> int:
        files.write_bytes(filename, encode_picture(Path(filename).suffix, image, params).tobytes())
        return 0

    imwrite_ = imwrite
    tensor_to_bm_image = overloaded(_tensor_to_bm_image, _tensor_as, _tensor_into, _tensor_into_as)
    convert_format = vpp_convert_format = overloaded(_convert_format, _convert_format_into)
    convert_to = overloaded(_convert_to, _convert_to_into)
