"""The stand-in for MaixPy, used as programs use it."""

import importlib
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import recorded
import tpuhal
from helpers import ROOT
from tpuhal_exec import redirected

cv2 = pytest.importorskip("cv2")

SHAPES = ROOT / "examples" / "shapes"
scene = runpy.run_path(str(SHAPES / "scenes.py"))["scene"]


@pytest.fixture
def maix(tpuhal_exec, tmp_path, monkeypatch):
    """The package, with a camera that sees two scenes."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SHAPES, "models")
    Path("frames").mkdir()
    for seed, name in ((1, "f2.png"), (2, "f10.png")):
        scene(seed)[0].save(Path("frames", name))
    tpuhal_exec(camera="frames", display="shown", models="models")
    return importlib.import_module("maix")


def write_mud(name, model, **extra):
    shutil.copy(model, f"models/{name}.bin")
    keys = {"input_type": "rgb", "mean": 0, "scale": 1, **extra}
    lines = [
        "[basic]",
        f"model = {name}.bin",
        "[extra]",
        *(f"{key} = {value}" for key, value in keys.items()),
    ]
    Path(f"models/{name}.mud").write_text("\n".join(lines))
    return f"/root/models/{name}.mud"


def boxes(objects):
    return sorted((each.class_id, each.x, each.y, each.x + each.w, each.y + each.h) for each in objects)


def test_a_program_runs_until_the_last_frame(maix, capsys):
    runpy.run_path(str(SHAPES / "maix_app.py"))
    assert len(capsys.readouterr().out.splitlines()) == len(scene(1)[1]) + len(scene(2)[1])
    first, _ = (np.asarray(Image.open(path)) for path in sorted(Path("shown").iterdir()))
    changed = (first != np.asarray(scene(1)[0])).any(axis=2)
    assert 0 < changed.mean() < 0.05
    assert [0, 255, 0] in first[changed].tolist()


def test_dual_buff_is_a_frame_late(maix):
    detector, camera = maix.nn.YOLOv8("/root/models/shapes.mud"), maix.camera.Camera(480, 300)
    assert len(detector.detect(camera.read())) == 0
    assert not maix.app.need_exit()
    np.testing.assert_allclose(boxes(detector.detect(camera.read())), sorted(scene(1)[1]), atol=9)
    assert maix.app.need_exit()
    with pytest.raises(RuntimeError, match="last frame"):
        camera.read()


def test_keypoints_and_masks(maix, monkeypatch):
    """The model is replaced by planted outputs: a box from 16, 32 to 80, 96 of the input."""
    rows = np.zeros((1, 300, 57), np.float32)
    rows[0, 0] = [16, 32, 80, 96, 0.9, 0, *[40, 50, 0.9] * 16, 40, 50, 0.1]
    prototypes = np.float32(np.arange(32) < 12) * np.ones((1, 1, 32, 1), np.float32) * 20 - 10
    for task, outputs in (("pose", {"a": rows}), ("seg", {"a": rows[..., :7], "b": prototypes})):
        monkeypatch.setattr(tpuhal.Model, "run", lambda *_, outputs=outputs, **__: outputs)
        layers = [maix.nn.LayerInfo(name, shape=list(array.shape)) for name, array in outputs.items()]
        monkeypatch.setattr(maix.nn.NN, "outputs_info", lambda _, layers=layers: layers)
        mud = write_mud("m", SHAPES / "shapes.cvimodel", model_type="yolo26", type=task, labels="person")
        detector, picture = maix.nn.YOLO26(mud, dual_buff=False), maix.image.Image(256, 128)
        (found,) = detector.detect(picture)
        assert boxes([found]) == [(0, 32, 0, 160, 128)]
        if task == "pose":
            assert found.points == [80, 36] * 16 + [-1, -1]
            detector.draw_pose(picture, found.points)
        else:
            detector.draw_seg_mask(picture, found.x, found.y, found.seg_mask)
        assert [picture.get_pixel(x, 36, True) for x in (80, 100)] == [[255, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(("chip", "order"), [("bm1684x", "rgb"), ("cv181x", "bgr")])
def test_a_classifier(maix, chip, order):
    model = recorded.case(f"{chip}/colours").model
    mud = write_mud("c", model, model_type="classifier", input_type=order, mean=128, scale=0.01, labels="a,b")
    classifier = maix.nn.Classifier(mud)
    red = maix.image.Image(30, 20, classifier.input_format(), maix.image.COLOR_RED)
    assert classifier.classify(red) == [(0, 0)]
    ranked = classifier.classify(red)
    assert (ranked[0][0], sum(score for _, score in ranked)) == (4, pytest.approx(1))


def test_tensors_give_what_the_model_gives(maix):
    network, values = maix.nn.NN("/root/shapes.cvimodel", dual_buff=True), maix.tensor.Tensors()
    (layer,) = network.inputs_info()
    assert str(layer) == "LayerInfo(name='images', dtype=int8, shape=[1, 3, 128, 128])"
    array = np.random.default_rng(0).random(layer.shape, np.float32)
    values.add_tensor(layer.name, maix.tensor.tensor_from_numpy_float32(array, copy=False), False, False)
    assert network.forward(values) is None
    outputs = network.forward(values, dual_buff_wait=True)
    with tpuhal.load(SHAPES / "shapes.cvimodel") as model:
        expected = model.run([array], dequantize=True)
    np.testing.assert_equal(
        {key: maix.tensor.tensor_to_numpy_float32(outputs[key]) for key in expected}, expected
    )


def test_a_video_feeds_the_camera(maix, tpuhal_exec):
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for blue in (0, 120, 240):
        video.write(np.full((48, 64, 3), (blue, 0, 0), np.uint8))
    video.release()
    tpuhal_exec(camera="clip.avi")
    camera, seen = maix.camera.Camera(16, 16), []
    while not maix.app.need_exit():
        seen.append(camera.read().get_pixel(8, 8, True)[2])
    assert seen == pytest.approx([0, 120, 240], abs=6)


def test_the_next_program_starts_afresh(maix):
    maix.app.set_exit_flag(True)
    maix.app.set_sys_config_kv("npu", "mode", "1")
    assert (maix.app.need_exit(), maix.app.get_sys_config_kv("npu", "mode", "0")) == (True, "1")
    with redirected():
        assert (maix.app.need_exit(), maix.app.get_sys_config_kv("npu", "mode", "0")) == (False, "0")


def test_translations(maix):
    texts = maix.i18n.Trans({"zh": {"cat": "猫"}})
    assert (texts.tr("cat"), texts.tr("cat", "zh")) == ("cat", "猫")


def test_images(maix):
    image = maix.image
    wide = image.cv2image(np.uint8([[10, 20, 30, 40]] * 2))
    assert list(wide.resize(2, 2, image.Fit.FIT_COVER).to_bytes()) == [20, 30] * 2
    assert list(wide.resize(4, 4, image.Fit.FIT_CONTAIN).crop(0, 0, 1, 4).to_bytes()) == [0, 10, 10, 0]
    assert image.resize_map_pos(4, 2, 8, 8, image.Fit.FIT_CONTAIN, 1, 1, 2, 1) == [2, 4, 4, 2]
    assert image.resize_map_pos_reverse(4, 2, 8, 8, image.Fit.FIT_CONTAIN, 2, 4) == [1, 1]
    assert wide.rotate(90).size()[:] == [2, 4]
    assert list(wide.affine([1, 0, 2, 0, 1, 1], [0, 0, 1, 0, 0, 1], 2, 1).to_bytes()) == [20, 30]
    canvas = image.Image(3, 1, bg=image.COLOR_RED).draw_image(2, -1, wide)
    assert image.image2cv(canvas).tolist() == [[[0, 0, 255], [0, 0, 255], [10, 10, 10]]]
    canvas.save("x.png")
    assert (image.load("x.png").to_bytes(), image.load("lost.png")) == (canvas.to_bytes(), None)
    with pytest.warns(tpuhal.InputWarning, match="a Latin one stands in"):
        image.load_font("han", "/maixapp/share/font/han.otf", 12)
    with pytest.warns(tpuhal.InputWarning, match="a grey square stands in"):
        assert image.load("/maixapp/share/icon/ret.png").get_pixel(0, 0, True) == [127] * 3
    for font in ("", "han"):
        page = image.Image(40, 80).draw_string(0, 0, "several words", font=font)
        assert image.image2cv(page)[image.string_size("s", font=font).height() + 6 :].any()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("from maix import uart", "stand-in for maix has no 'uart'"),
        ("maix.nn.PP_OCR", "stand-in for maix.nn has no 'PP_OCR'"),
        ("maix.image.Image(2, 2).find_blobs", "has no 'find_blobs'"),
        ("maix.camera.Camera(2, 2, maix.image.Format.FMT_YVU420SP)", "no YVU420SP images"),
        (
            "maix.nn.YOLO11('/root/models/shapes.mud')",
            "has the model_type yolov8, but this class needs yolo11",
        ),
        ("maix.nn.YOLOv8('/root/models/shapes.cvimodel')", "needs model_type, input_type"),
        ("maix.nn.NN('/root/models/lost.mud')", "there is no model .*lost.mud"),
        ("maix.nn.YOLOv8('shapes.mud').detect(maix.image.Image(2, 2, 1))", "takes RGB888 images, not BGR888"),
        ("maix.err.check_raise(maix.err.Err.ERR_NOT_READY, 'camera')", "Not ready: camera"),
    ],
)
def test_what_is_lacking_or_wrong_is_named(maix, code, message):
    with pytest.raises(tpuhal.Error, match=message):
        exec(code, {"maix": maix})


@pytest.mark.parametrize("module", ["camera", "image", "nn"])
def test_without_opencv_the_extra_is_named(module):
    code = f"import sys; sys.modules['cv2'] = None; import tpuhal_maix.{module}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs OpenCV: pip install 'tpuhal[exec]'" in done.stderr.splitlines()[-1]
