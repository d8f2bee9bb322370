"""Each head, in each form of export, on outputs in which known objects have been planted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tpuhal
from tpuhal_detect import Placement, find_detector
from tpuhal_detect.suppression import suppress

WIDTH, HEIGHT, STRIDES = 160, 96, (8, 16, 32)
LOGIT, SCORE = np.log(4), 0.8
# In column 3 and row 2 of stride 16, whose centre is (56, 40). Its sides lie 1, 2, 3 and 1 cells from there.
BOX = (40, 8, 104, 56)
POINTS = np.tile([72, 32, SCORE], (17, 1))


def level(stride, channels, background, planted):
    values = np.full((channels, HEIGHT // stride, WIDTH // stride), background, np.float32)
    if stride == 16:
        values[:, 2, 3] = planted
    return values


def field(planted, background=0):
    return [level(stride, len(planted), background, planted) for stride in STRIDES]


def flat(levels):
    return np.concatenate([each.reshape(len(each), -1) for each in levels], axis=1)


def joined(*fields):
    return [np.concatenate(levels) for levels in zip(*fields, strict=True)]


def decoded(levels, offset=0.5):
    """Each cell's place in pixels, plus the field's pairs of x and y in cells."""
    return [
        (each + np.tile(np.indices(each.shape[1:])[::-1], (len(each) // 2, 1, 1)) + offset) * stride
        for each, stride in zip(levels, STRIDES, strict=True)
    ]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


BINS = field(np.eye(16)[[1, 2, 3, 1]].ravel() * 40)
SIDES = field([1, 2, 3, 1], 1)
LOGITS = field([-9, LOGIT, -9, -9, -9], -9)
SCORES = sigmoid(flat(LOGITS))
CORNERS = flat(decoded([each * np.reshape([-1, -1, 1, 1], (4, 1, 1)) for each in SIDES]))
CENTRES = np.vstack([(CORNERS[:2] + CORNERS[2:]) / 2, CORNERS[2:] - CORNERS[:2]])
PERSON = field([LOGIT], -9)
KEYPOINTS = field([0.75, 0, LOGIT] * 17)
PLACED = np.tile(np.vstack([flat(decoded(field([1, -0.5]))), sigmoid(flat(PERSON))]), (17, 1))
WEIGHTS = field(np.eye(32)[5] * 9)
PROTOTYPES = -np.ones((32, HEIGHT // 4, WIDTH // 4))
PROTOTYPES[5, :, :16] = 1  # left of x = 64
ROWS = np.zeros((300, 6))
ROWS[0] = [*BOX, SCORE, 1]


def detect(arrays, head=None, placement=None, **options):
    """`arrays` lack the batch axis. They are item 1 of a batch of 2."""
    outputs = {f"out{at}": np.float32([np.zeros_like(array), array]) for at, array in enumerate(arrays)}
    shapes = {name: array.shape for name, array in outputs.items()}
    detector = find_detector(shapes, width=WIDTH, height=HEIGHT, batch=2, head=head, **options)
    return detector.head.name, detector.detect(outputs, placement, item=1)


def assert_is_the_object(found, class_id=1, box=BOX):
    assert [(each.class_id, round(each.score, 4)) for each in found] == [(class_id, SCORE)]
    np.testing.assert_allclose(found[0].box, box, atol=1e-3)


@pytest.mark.parametrize(
    ("head", "arrays"),
    [
        ("yolov8", [*BINS, *LOGITS]),
        ("yolov8", [each for pair in zip(LOGITS, BINS, strict=True) for each in pair][::-1]),
        ("yolov8", [each.transpose(1, 2, 0) for each in (*BINS, *map(sigmoid, LOGITS))]),
        ("yolov8", [flat(SIDES)[None], SCORES[..., None]]),
        ("yolov8", [flat(BINS), flat(LOGITS)]),
        ("yolov8", [CENTRES, SCORES]),
        ("yolov8", [np.vstack([CENTRES, SCORES])[..., None]]),
        ("yolov8", [np.vstack([CENTRES, SCORES]).T]),
        ("yolov8", [np.vstack([CENTRES / ([[WIDTH], [HEIGHT]] * 2), SCORES])]),
        ("yolo26", [*SIDES, *LOGITS]),
        ("yolo26", [ROWS]),
    ],
)
def test_the_shapes_tell_the_head(head, arrays):
    name, found = detect(arrays)
    assert name == head
    assert_is_the_object(found)


def test_labels_or_a_name_settle_what_shapes_cannot():
    maps = joined(BINS, LOGITS)  # 69 channels are also three anchors with 18 classes.
    with pytest.raises(tpuhal.InputError, match="yolov5 with 18 classes, yolov8 with 5 classes; choose one"):
        detect(maps)
    assert detect(maps, labels="abcde")[1][0].label == "b"
    assert_is_the_object(detect(maps, "yolo11")[1])
    assert_is_the_object(detect([np.vstack([CORNERS, SCORES])], "yolo26")[1])


@pytest.mark.parametrize(
    ("head", "arrays"),
    [
        (None, [*KEYPOINTS, *BINS, *PERSON]),
        (None, [*joined(BINS, PERSON), flat(KEYPOINTS)]),
        ("yolo11", [flat(SIDES)[None], sigmoid(flat(PERSON)), flat(KEYPOINTS)]),
        ("yolo11-pose", [np.vstack([CENTRES, sigmoid(flat(PERSON)), PLACED])]),
        (None, [*SIDES, *PERSON, *field([1, -0.5, LOGIT] * 17)]),
        (None, [np.hstack([ROWS * [1, 1, 1, 1, 1, 0], np.tile(POINTS.ravel(), (300, 1))])]),
    ],
)
def test_keypoints(head, arrays):
    name, found = detect(arrays, head)
    assert name.endswith("-pose")
    assert_is_the_object(found, 0)
    np.testing.assert_allclose(found[0].keypoints, POINTS, atol=1e-3)


def test_keypoints_are_not_taken_for_scores():
    with pytest.raises(tpuhal.InputError, match="has another head"):
        detect([np.vstack([CENTRES, sigmoid(flat(PERSON)), PLACED])], "yolov8")


def anchored(*extra):
    """YOLOv5's maps as anchors x rows x columns x channels. The second anchor of stride 16 is 62 x 45."""
    planted = [0, 0, 0, 0, 20, -9, LOGIT, *extra]
    return [
        np.stack([level(stride, len(planted), -9, planted if at == 1 else -9) for at in range(3)]).transpose(
            0, 2, 3, 1
        )
        for stride in STRIDES
    ]


def anchored_rows(*extra):
    rows = np.vstack([each.reshape(-1, 7 + len(extra)) for each in anchored(*extra)])
    rows[:, 4:7] = sigmoid(rows[:, 4:7])
    centres = decoded(field([0, 0]))
    rows[:, :2] = np.vstack([each.reshape(2, -1).T for each in centres for _ in range(3)])
    rows[:, 2:4] = 62, 45
    return rows


@pytest.mark.parametrize(
    "arrays",
    [
        anchored(),
        [sigmoid(each) for each in anchored()],
        [each.transpose(0, 3, 1, 2).reshape(21, *each.shape[1:3]) for each in anchored()[::-1]],
        [each.transpose(1, 2, 0, 3).reshape(*each.shape[1:3], 21) for each in anchored()],
        [part for each in anchored() for part in np.split(each, [4, 5], axis=3)],
        [anchored_rows()],
    ],
)
def test_yolov5(arrays):
    name, found = detect(arrays)
    assert name == "yolov5"
    assert_is_the_object(found, box=(25, 17.5, 87, 62.5))


def test_anchors_of_ones_own():
    assert_is_the_object(detect(anchored(), anchors=[10, 20] * 9)[1], box=(51, 30, 61, 50))
    with pytest.raises(tpuhal.InputError, match="the anchors are 2 numbers"):
        detect(anchored(), anchors=[10, 20])


@pytest.mark.parametrize(
    ("head", "arrays"),
    [
        ("yolov8-seg", [*BINS, *LOGITS, PROTOTYPES, *WEIGHTS]),
        ("yolov8-seg", [flat(SIDES)[None], SCORES, flat(WEIGHTS), PROTOTYPES]),
        ("yolov8-seg", [np.vstack([CENTRES, SCORES, flat(WEIGHTS)]), PROTOTYPES.transpose(1, 2, 0)]),
        ("yolo26-seg", [np.hstack([ROWS, np.tile(np.eye(32)[5], (300, 1))]), PROTOTYPES]),
        ("yolov5-seg", [anchored_rows(*np.eye(32)[5]), PROTOTYPES]),
    ],
)
def test_masks_lie_on_the_photo(head, arrays):
    name, (found,) = detect(arrays, placement=Placement(size=(300, 200), scale=(0.5, 0.5), offset=(4, 0)))
    left, top, right, bottom = found.mask_box
    assert name == head
    assert (found.mask > 0.5).tolist() == [[x < 120 for x in range(left, right)]] * (bottom - top)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("yolo_post", [1, 1, SCORE, 72, 32, 64, 48]),
        ("yolo_post", [1, 1, SCORE, 72 / WIDTH, 32 / HEIGHT, 0.4, 0.5]),
        ("yolo_post", [72 / WIDTH, 32 / HEIGHT, 0.4, 0.5, 1, SCORE]),
        ("ssd_post", [1, 1, SCORE, *np.divide(BOX, [WIDTH, HEIGHT] * 2)]),
    ],
)
def test_fused_post_processing(name, row):
    rows = np.float32([[-1] * len(row), row]).reshape((1, 1, 2, 7) if len(row) == 7 else (2, 1, 1, 6))
    detector = find_detector({name: rows.shape}, width=WIDTH, height=HEIGHT, batch=2)
    assert_is_the_object(detector.detect({name: rows}, item=1))
    assert detector.detect({name: rows}, item=0) == []


@pytest.mark.parametrize(
    "shapes", [[(1, 1000)], [(1, 40, 6625)], [(1, 19, 12, 20)], [(1, 1, 96, 160)], [(1, 40, 57)], [()]]
)
def test_other_models_are_no_detectors(shapes):
    with pytest.raises(tpuhal.InputError, match=r"no head fits .* name one with --head"):
        find_detector(dict(zip("ab", shapes, strict=False)), width=WIDTH, height=HEIGHT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "yolov5"}, "does not fit .* pass --head with one that does: yolov8 with 5 classes"),
        ({"head": "yolo8"}, "did you mean 'yolov8'"),
        ({"head": "yolo11-obb"}, "does not decode rotated boxes"),
        ({"labels": "abc"}, "there are 3 labels, but with the head yolov8 the model has 5 classes"),
    ],
)
def test_a_wrong_choice_is_named(options, message):
    with pytest.raises(tpuhal.InputError, match=message):
        detect([*BINS, *LOGITS], **options)


def test_scores_that_quantising_wiped_out_are_warned_of():
    with pytest.warns(tpuhal.InputWarning, match="every score .* is exactly 0"):
        assert detect([np.vstack([CENTRES, SCORES * 0])])[1] == []


def test_one_tensor_of_another_family_is_not_misread():
    with pytest.raises(tpuhal.InputError, match="has another head"):
        detect([np.vstack([flat(SIDES), SCORES])])
    with pytest.raises(tpuhal.InputError, match="no head fits"):
        find_detector({"yolox": (1, 8400, 85)}, width=640, height=640)
    with pytest.raises(tpuhal.InputError, match="no head fits"):
        find_detector({"faces": (1, 6816, 17, 1)}, width=768, height=432)


def test_fused_masks():
    outputs = {"masks": 255 * np.float32(PROTOTYPES[5:7] > 0), "rows": np.float32(ROWS[:2])}
    detector = find_detector({"masks": (100, 24, 40), "rows": (100, 6)}, width=WIDTH, height=HEIGHT)
    assert_is_the_object(found := detector.detect(outputs))
    assert (found[0].mask[0] > 0.5).tolist() == [x < 64 for x in range(40, 104)]


def test_nan_is_not_taken_for_an_empty_picture():
    with pytest.raises(tpuhal.InputError, match="NaN"):
        detect([*BINS, *field([np.nan])])


@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 0.7]))
def test_suppression_is_the_greedy_one(seed, iou):
    random = np.random.default_rng(seed)
    starts = random.integers(0, 30, (200, 2))
    boxes, classes = (
        np.hstack([starts, starts + random.integers(5, 20, (200, 2))]),
        random.integers(0, 2, 200),
    )
    scores, kept = random.integers(0, 50, 200), []

    def overlap(one, other):
        shared = np.prod(np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0))
        return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)

    for row in sorted(range(200), key=lambda row: -scores[row]):
        if all(classes[row] != classes[other] or overlap(boxes[row], boxes[other]) <= iou for other in kept):
            kept.append(row)
    assert suppress(boxes, scores, classes, iou + 1e-9, 150).tolist() == kept[:150]
