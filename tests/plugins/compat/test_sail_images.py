import numpy as np
import pytest
from PIL import Image

import recorded
import tpuhal
from tpuhal_compat import sail

pytest.importorskip("cv2")

HANDLE = sail.Handle(0)
BMCV = sail.Bmcv(HANDLE)
RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
BYTES, FLOATS = sail.DATA_TYPE_EXT_1N_BYTE, sail.DATA_TYPE_EXT_FLOAT32


def image(rgb=RGB):
    return sail.BMImage(HANDLE, rgb, *rgb.shape[:2], sail.FORMAT_RGB_PACKED)


def rgb_of(picture):
    return picture.asmat()[..., ::-1]


def test_a_script_from_a_file_to_the_models_scores(tmp_path):
    case = recorded.case("bm1684x/colours")
    net = sail.Engine(str(case.model), 0, sail.SYSO)
    (graph,) = net.get_graph_names()
    (name,) = net.get_input_names(graph)
    _, _, height, width = net.get_input_shape(graph, name)
    Image.fromarray(RGB).save(tmp_path / "photo.png")
    frame = sail.BMImage()
    assert sail.Decoder(str(tmp_path / "photo.png"), True, 0).read(HANDLE, frame) == 0
    resized = BMCV.vpp_resize(BMCV.convert_format(frame, sail.FORMAT_RGB_PLANAR), width, height)
    scaled = sail.BMImage(HANDLE, height, width, sail.FORMAT_RGB_PLANAR, FLOATS)
    BMCV.convert_to(resized, scaled, ((0.5, 1), (0.25, 2), (0.125, 3)))
    tensor = sail.Tensor(HANDLE, [1, 3, height, width], sail.BM_FLOAT32, False, False)
    BMCV.bm_image_to_tensor(scaled, tensor)
    outputs = net.create_output_tensors_map(graph)
    net.process(graph, {name: tensor}, outputs)

    nearest = RGB[np.arange(height) * 6 // height][:, np.arange(width) * 10 // width]
    expected = (nearest * [0.5, 0.25, 0.125] + [1, 2, 3]).transpose(2, 0, 1)[None]
    with tpuhal.load(case.model) as model:
        np.testing.assert_equal({key: each.asnumpy() for key, each in outputs.items()}, model.run([expected]))


@pytest.mark.parametrize(
    "format", [each for each in sail.Format if each.name[7:] not in ("GRAY", "COMPRESSED")]
)
def test_every_format_holds_the_colours(format):
    blocks = np.repeat(np.repeat(RGB, 2, 0), 2, 1)
    converted = BMCV.convert_format(image(blocks), format)
    assert (converted.format(), converted.height(), converted.width()) == (format, 12, 20)
    np.testing.assert_allclose(rgb_of(converted), blocks, atol=0 if "B" in format.name else 2)
    assert BMCV.convert_format(image(RGB[:5, :7].copy()), format).asmat().shape == (5, 7, 3)


def test_stored_layouts_are_the_formats_own():
    red = image(np.full((2, 2, 3), (255, 0, 0), np.uint8))
    layouts = {
        sail.FORMAT_NV12: [82] * 4 + [90, 240],
        sail.FORMAT_NV21: [82] * 4 + [240, 90],
        sail.FORMAT_BGR_PLANAR: [0] * 8 + [255] * 4,
        sail.FORMAT_ARGB_PACKED: [255, 255, 0, 0] * 4,
        sail.FORMAT_GRAY: [76] * 4,
    }
    assert {each: BMCV.convert_format(red, each).asnumpy().ravel().tolist() for each in layouts} == layouts
    strided = sail.BMImage(HANDLE, bytes(range(9)), 2, 3, sail.FORMAT_GRAY, BYTES, [4], 1)
    assert strided.asnumpy().tolist() == [[[1, 2, 3], [5, 6, 7]]]


def test_padding_and_cropping():
    place = sail.PaddingAtrr(1, 2, 4, 3, 10, 20, 30)
    boxed = rgb_of(BMCV.vpp_crop_and_resize_padding(image(), 2, 0, 8, 6, 6, 7, place))
    np.testing.assert_equal(boxed[2:5, 1:5], RGB[::2, 2::2])
    assert boxed.shape == (7, 6, 3) and boxed[0, 0].tolist() == [10, 20, 30]
    first, second = BMCV.crop(image(), [[0, 0, 2, 2], [3, 1, 4, 5]])
    np.testing.assert_equal([rgb_of(first), rgb_of(second)], [RGB[:2, :2], RGB[1:, 3:7]])
    with pytest.raises(sail.SailBMImageError, match=r"8x6 pixels at \(3, 0\) do not lie in an image of 10x6"):
        BMCV.crop(image(), 3, 0, 8, 6)
    with pytest.raises(sail.SailBMImageError, match="empty"):
        BMCV.resize(sail.BMImage(), 2, 2)


def test_warps_lead_from_the_result_to_the_source():
    np.testing.assert_equal(rgb_of(BMCV.warp(image(), ((1, 0, 2), (0, 1, 1))))[:5, :8], RGB[1:, 2:])
    corners = ((2, 1), (5, 1), (2, 3), (5, 3))
    np.testing.assert_equal(rgb_of(BMCV.warp_perspective(image(), corners, 4, 3)), RGB[1:4, 2:6])


def test_convert_to_rounds_to_even_and_saturates():
    source = image(np.uint8([[[1, 3, 255]]]))
    signed = sail.BMImage(HANDLE, 1, 1, sail.FORMAT_RGB_PLANAR, sail.DATA_TYPE_EXT_1N_BYTE_SIGNED)
    BMCV.convert_to(source, signed, ((0.5, 0), (0.5, 0), (-1, 0)))
    assert signed.asnumpy().ravel().tolist() == [0, 2, -128]


def test_an_array_of_images_is_a_batch_and_shares_its_tensors_memory():
    batch = sail.BMImageArray4D()
    for index in range(3):
        batch[index] = BMCV.convert_format(image(RGB + index), sail.FORMAT_RGB_PLANAR).data()
    halves = BMCV.vpp_resize(batch, 5, 3)
    tensor = BMCV.bm_image_to_tensor(halves)
    expected = np.stack([RGB, RGB + 1, RGB + 2, RGB * 0])[:, ::2, ::2].transpose(0, 3, 1, 2)
    np.testing.assert_equal(tensor.asnumpy(), expected)
    halves[3] = halves[0]
    np.testing.assert_equal(tensor.asnumpy()[3], expected[0])
    first = BMCV.tensor_to_bm_image(sail.Tensor(tensor, [1, 3, 3, 5], 0), True)
    np.testing.assert_equal(rgb_of(first), RGB[::2, ::2])


def test_drawing_is_saved(tmp_path):
    canvas = sail.BMImage(HANDLE, 20, 30, sail.FORMAT_BGR_PLANAR, BYTES)
    assert BMCV.rectangle(canvas, 2, 3, 50, 5, (255, 0, 0)) == 0
    BMCV.putText(canvas.data(), "x", 5, 19, (0, 255, 0), 0.4)
    BMCV.imwrite(str(tmp_path / "out.png"), canvas)
    saved = np.asarray(Image.open(tmp_path / "out.png"))
    assert saved[3, 2].tolist() == saved[5, 29].tolist() == [0, 0, 255]
    assert not saved[5, 5].any() and saved[10:, :, 1].any()


def test_a_video_is_written_and_read_to_its_end(tmp_path):
    path = str(tmp_path / "clip.avi")
    encoder = sail.Encoder(path, 0, "h264_bm", "NV12", "width=32:height=16:framerate=10")
    for grey in (40, 120, 200):
        encoder.video_write(image(np.full((16, 32, 3), grey, np.uint8)))
    encoder.release()
    decoder, frame, greys = sail.Decoder(path), sail.BMImage(), []
    assert (decoder.get_frame_shape(), decoder.get_fps()) == ([1, 3, 16, 32], 10)
    while decoder.read(HANDLE, frame) == 0:
        greys.append(frame.asmat().mean())
    np.testing.assert_allclose(greys, [40, 120, 200], atol=6)
    assert decoder.is_eof()


def test_what_cannot_be_decoded_is_named(tmp_path):
    (tmp_path / "notes.jpg").write_text("no picture")
    for name, message in [("notes.jpg", "neither a picture nor a video"), ("absent.jpg", "No such file")]:
        with pytest.raises(sail.SailDecoderError, match=message):
            sail.Decoder(str(tmp_path / name)).read(HANDLE)
    with pytest.raises(tpuhal.UnsupportedError, match="stream or a camera"):
        sail.Decoder("rtsp://localhost/live")


def test_yolov5s_grids_become_boxes_on_the_original_picture():
    grids = [np.full((1, 3, side, side, 7), -20, np.float32) for side in (2, 8, 4)]
    # Raw zeros put a box of its anchor's size in the middle of its cell.
    grids[1][0, 1, 3, 2] = [0, 0, 0, 0, 20, -20, 2]
    grids[1][0, 1, 3, 3] = [-20, 0, 0, 0, 20, -20, 1]
    grids[2][0, 0, 2, 2] = [0, 0, 0, 0, 20, 0, -20]
    helper = sail.algo_yolov5_post_cpu_opt([list(grid.shape) for grid in grids], 64, 64)
    tensors = {name: sail.Tensor(HANDLE, grid) for name, grid in zip("abc", grids, strict=True)}
    ((second, best),) = helper.process(tensors, [128], [96], [0.3], [0.5], True, True)
    assert best == (24, 10, 56, 70, 1, pytest.approx(0.8808, abs=1e-4))
    assert second == (50, 3, 110, 96, 0, 0.5)


def test_yolov8s_rows_come_back_through_the_queue():
    rows = np.float32([[[20, 30, 10, 20, 0.1, 0.9], [21, 30, 10, 20, 0.7, 0.8], [50, 50, 4, 4, 0.1, 0.2]]])
    helper = sail.algo_yolov8_post_cpu_opt_1output_async([1, 3, 6], 64, 64)
    helper.push_npy(4, 9, rows, 0.5, 0.5, 128, 96, 0, 8, 64, 48)
    boxes, channel, number = helper.get_result_npy()
    assert [box[:5] for box in boxes] == [(30, 24, 50, 64, 1), (32, 24, 52, 64, 0)]
    assert (channel, number) == (4, 9)


def test_a_pipeline_letterboxes_each_channels_frames_for_the_model(tmp_path):
    case = recorded.case("bm1684x/colours")
    decoder, engine = sail.MultiDecoder(), sail.EngineImagePreProcess(str(case.model), 0)
    assert (engine.get_input_width(), engine.get_input_height()) == (12, 8)
    photo = np.repeat(RGB[:4, :6], 2, 1)
    Image.fromarray(photo).save(tmp_path / "wide.png")
    engine.InitImagePreProcess(sail.BM_PADDING_TPU_LINEAR, True)
    engine.SetPaddingAtrr(1, 2, 3, 1)
    engine.SetConvertAtrr(((0.5, 0),) * 3)
    channel = decoder.add_channel(str(tmp_path / "wide.png"))
    engine.PushImage(channel, 5, decoder.read(channel))
    outputs, (original,), *rest = engine.GetBatchData_Npy()
    assert rest == [[channel], [5], [[0, 2, 12, 4]]]
    np.testing.assert_equal(rgb_of(original), photo)

    expected = np.full((8, 12, 3), (3, 2, 1))
    expected[2:6] = photo
    with tpuhal.load(case.model) as model:
        np.testing.assert_equal(outputs, model.run([expected.transpose(2, 0, 1)[None] / 2], dequantize=True))


def test_opencvs_pixels_become_an_image():
    given = sail.BMImage()
    assert BMCV.mat_to_bm_image(RGB[..., ::-1], given) == 0
    for picture in (given, BMCV.mat_to_bm_image(RGB[..., ::-1])):
        assert picture.format() == sail.FORMAT_BGR_PACKED
        np.testing.assert_equal(rgb_of(picture), RGB)
    with pytest.raises(tpuhal.Error, match=r"not float32\[6, 10, 3\]"):
        BMCV.mat_to_bm_image(np.float32(RGB))
