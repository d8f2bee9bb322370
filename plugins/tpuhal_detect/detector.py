"""Chooses the head that fits a model, and finds objects with it."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from tpuhal import InputError, registry
from tpuhal.argument_types import refuse_file_name
from tpuhal.messages import suggestion
from tpuhal.numerics import Array
from tpuhal_detect import coco
from tpuhal_detect.cells import sigmoid
from tpuhal_detect.heads import Candidates, Decoder, Head, NoHeadError, Outputs, Signature
from tpuhal_detect.records import Detection, Placement
from tpuhal_detect.suppression import best_first, suppress

CONFIDENCE = 0.25
IOU = 0.45
_MOST_CLASSES = 1 << 20


@attrs.frozen
class Detector:
    """Finds objects in one model's outputs. `find_detector` makes it.

    `notes` tell what was assumed. `labels` is empty if the classes' names are unknown.
    """

    head: Head
    signature: Signature
    decoder: Decoder
    labels: tuple[str, ...]
    notes: tuple[str, ...]

    def detect(
        self,
        outputs: Outputs,
        placement: Placement | None = None,
        *,
        item: int = 0,
        confidence: float = CONFIDENCE,
        iou: float | None = None,
        limit: int = 300,
        masks: bool = True,
    ) -> list[Detection]:
        """The objects in one batch item that score above `confidence`, best first. `outputs` are dequantised.

        With no `placement`, boxes are in the input's pixels. Of boxes of one class whose intersection over
        union is above `iou`, the best stays. By default that is 0.45, and a model that chooses its own boxes
        keeps all.
        """
        if not (0 <= confidence <= 1 and 0 <= (iou or 0) <= 1):
            raise InputError(f"the confidence and the IoU must be from 0 to 1, not {confidence} and {iou}")
        self._check(outputs, item)
        placement = placement or Placement(size=(self.signature.width, self.signature.height))
        with np.errstate(all="ignore"):
            found = self.decoder.decode(outputs, item, confidence)
            boxes = np.clip(placement.to_photo(found.boxes.reshape(-1, 2, 2)), 0, placement.size)
            on_photo = (boxes[:, 1] > boxes[:, 0]).all(axis=1)
            rows = np.flatnonzero((found.scores > confidence) & on_photo)
            if iou is None and not self.decoder.overlapping:
                rows = rows[best_first(found.scores[rows])[:limit]]
            else:
                overlap = IOU if iou is None else iou
                rows = rows[
                    suppress(found.boxes[rows], found.scores[rows], found.classes[rows], overlap, limit)
                ]
        detections = self._detections(found, rows, boxes[rows], placement)
        if not (masks and found.mask):
            return detections
        return [
            attrs.evolve(each, mask=self._mask(found.mask(row), each.mask_box, placement))
            for row, each in zip(rows.tolist(), detections, strict=True)
        ]

    def _check(self, outputs: Outputs, item: int) -> None:
        if item not in range(self.signature.batch):
            raise InputError(f"there is no item {item} in a batch of {self.signature.batch}")
        for name, shape in self.signature.shapes.items():
            if name not in outputs:
                raise InputError(f"the output {name!r} is missing")
            if outputs[name].dtype.kind != "f" and outputs[name].dtype.itemsize <= 2:
                raise InputError(f"the output {name!r} holds {outputs[name].dtype}; run with dequantize=True")
            if self.decoder.overlapping and outputs[name].shape != shape:
                raise InputError(f"the output {name!r} is {list(outputs[name].shape)}, not {list(shape)}")

    def _detections(
        self, found: Candidates, rows: Array, boxes: Array, placement: Placement
    ) -> list[Detection]:
        classes = np.rint(found.classes[rows])
        if (wrong := ~((classes >= 0) & (classes < (len(self.labels) or _MOST_CLASSES)))).any():
            cause = f"there are {len(self.labels)} labels" if self.labels else "that is no class"
            raise InputError(f"the model found class {classes[wrong][0]:g}, but {cause}")
        points = np.empty((len(rows), 0, 3)) if found.keypoints is None else found.keypoints[rows]
        points = np.concatenate([placement.to_photo(points[..., :2]), points[..., 2:]], axis=-1)
        columns = (classes.astype(int), found.scores[rows], boxes.reshape(-1, 4), points)
        return [
            Detection(
                label=self.labels[class_id] if self.labels else None,
                class_id=class_id,
                score=score,
                box=tuple(box),
                keypoints=tuple(map(tuple, keypoints)),
            )
            for class_id, score, box, keypoints in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def _mask(self, logits: Array, box: tuple[int, int, int, int], placement: Placement) -> Array:
        """The probability at the centre of each of the box's pixels, from the four nearest logits."""
        for axis, extent in enumerate((self.signature.width, self.signature.height)):
            count = logits.shape[1 - axis]
            centres = (np.arange(box[axis], box[axis + 2]) + 0.5) * placement.scale[axis] + placement.offset[
                axis
            ]
            places = np.clip(centres * count / extent - 0.5, 0, count - 1)
            first = places.astype(np.intp)
            share = np.expand_dims(places - first, axis).astype(np.float32)
            low, high = (logits.take(side, 1 - axis, mode="clip") for side in (first, first + 1))
            logits = low + (high - low) * share
        return sigmoid(logits)


def find_detector(
    shapes: Mapping[str, Sequence[int]],
    *,
    width: int,
    height: int,
    batch: int = 1,
    head: str | None = None,
    labels: Sequence[str] = (),
    anchors: Sequence[float] | None = None,
) -> Detector:
    """The detector for a model with these output `shapes` and image size: with `head`, or one that fits.

    Where several fit, the number of `labels` decides, or else a reading with COCO's 80 classes wins.
    """
    refuse_file_name(labels)
    if min(width, height, batch) < 1:
        raise InputError(f"the width, height and batch must be positive, not {width}, {height} and {batch}")
    signature = Signature(
        shapes={name: tuple(shape) for name, shape in shapes.items()},
        width=width,
        height=height,
        batch=batch,
        classes=len(labels) or None,
        anchors=tuple(anchors) if anchors else None,
    )
    chosen, decoder = _named(head, signature) if head else _only(signature)
    if labels and decoder.classes not in (None, len(labels)):
        raise InputError(
            f"there are {len(labels)} labels, but with the head {chosen.name} the model has "
            f"{decoder.classes} classes"
        )
    notes = decoder.notes
    if not labels and decoder.classes == len(coco.LABELS):
        labels, notes = coco.LABELS, (*notes, "the 80 classes are assumed to be COCO's; see --labels")
    return Detector(chosen, signature, decoder, tuple(labels), notes)


def known_heads() -> Mapping[str, Head]:
    """Every installed head, by its name and by each of its aliases."""
    return registry.table(
        "tpuhal_heads", lambda heads: ((name, head) for head in heads for name in (head.name, *head.aliases))
    )


def _fitting(heads: Sequence[Head], signature: Signature) -> list[tuple[Head, Decoder]]:
    fits = [(head, decoder) for head in heads if (decoder := head.fit(signature))]
    likely = signature.classes or len(coco.LABELS)
    return [fit for fit in fits if fit[1].classes == likely] or fits


def _only(signature: Signature) -> tuple[Head, Decoder]:
    heads = list(dict.fromkeys(known_heads().values()))
    fits = _fitting(heads, signature)
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise NoHeadError(f"several heads fit {_describe(signature)}: {_list(fits)}; choose one with --head")
    raise NoHeadError(
        f"no head fits {_describe(signature)}; name one with --head, from "
        f"{', '.join(head.name for head in heads)}, or add one with a plugin"
    )


def _named(name: str, signature: Signature) -> tuple[Head, Decoder]:
    """The head of this name, or else the only one of its variants that fits, such as its "-pose"."""
    heads = known_heads()
    if (name := name.lower()) not in heads:
        if name.endswith("-obb"):  # The nearest name would be that of a head for something else.
            raise NoHeadError(f"there is no head {name!r}: tpuhal does not decode rotated boxes")
        raise NoHeadError(
            f"there is no head {name!r}{suggestion(name, heads)}; choose from {', '.join(heads)}"
        )
    variants = [head for key, head in heads.items() if key.startswith(f"{name}-")]
    fits = _fitting([heads[name]], attrs.evolve(signature, named=True))
    others = _fitting(variants, signature)
    if fits and (signature.classes is None or fits[0][1].classes in (None, signature.classes)):
        return fits[0]
    if len(others) == 1 or fits:
        return (others if len(others) == 1 else fits)[0]
    others = _fitting(list(dict.fromkeys(heads.values())), signature)
    advice = f"; pass --head with one that does: {_list(others)}" if others else ", and no other head does"
    raise NoHeadError(f"the head {name} does not fit {_describe(signature)}{advice}")


def _describe(signature: Signature) -> str:
    outputs = ", ".join(f"{name!r} {list(shape)}" for name, shape in signature.shapes.items())
    return f"the outputs {outputs} for images of {signature.width}x{signature.height}"


def _list(fits: Sequence[tuple[Head, Decoder]]) -> str:
    return ", ".join(
        head.name + (f" with {count} class{'es' * (count > 1)}" if (count := decoder.classes) else "")
        for head, decoder in fits
    )
