"""The classifiers and other plain networks that have published timings. Each returns its outputs."""

import numpy as np
from timings_graph import Tensor


def _stages(widths, depths):
    """Each block's width and stride. All stages but the first begin by halving the picture."""
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        for block in range(depth):
            yield width, 2 if stage and not block else 1


def _stem(g, x):
    return g.pool(g.conv(x, 64, 7, 2), 3, 2, 1)


def _joined(g, x, branch, stride):
    shortcut = x if x.channels == branch.channels else g.linear(x, branch.channels, 1, stride)
    return g.activate(g.op("Add", branch, shortcut))


def _basic_blocks(g, x):
    for width, stride in _stages((64, 128, 256, 512), (2, 2, 2, 2)):
        x = _joined(g, x, g.linear(g.conv(x, width, 3, stride), width, 3), stride)
    return x


def resnet18(g):
    return g.classify(_basic_blocks(g, _stem(g, g.input)))


def resnet18_v2(g):
    x = _stem(g, g.norm(g.input))
    for width, stride in _stages((64, 128, 256, 512), (2, 2, 2, 2)):
        active = g.activate(g.norm(x))
        branch = g.linear(g.conv(active, width, 3, stride), width, 3)
        x = g.op("Add", branch, x if stride == 1 else g.linear(active, width, 1, stride))
    return g.classify(g.activate(g.norm(x)))


def resnet50(g, *, strides_first=False, groups=1):
    x = _stem(g, g.input)
    for width, stride in _stages((64, 128, 256, 512), (3, 4, 6, 3)):
        inner = width * min(groups, 2)
        if strides_first and stride > 1:  # The compiler aborts on a sum that only strided 1x1 layers read.
            x = g.pool(x, 1, stride)
        step = 1 if strides_first else stride
        branch = g.conv(g.conv(x, inner), inner, 3, step, groups=groups)
        x = _joined(g, x, g.linear(branch, width * 4), step)
    return g.classify(x)


def resnet50_caffe(g):
    return resnet50(g, strides_first=True)


def resnext50(g):
    return resnet50(g, groups=32)


def extractor(g):
    """DeepSORT's network for telling people apart."""
    x = _basic_blocks(g, g.pool(g.conv(g.input, 64, 3), 3, 2, 1))
    x = g.op("Flatten", g.op("GlobalAveragePool", x))
    return [g.op("Div", x, g.op("ReduceL2", x, axes=[1]))]


def vgg16(g):
    x = g.input
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        x = g.pool(g.chain(x, *[(width, 3)] * depth), 2, 2)
    x = g.op("Flatten", x, channels=512 * 7 * 7)
    return [g.dense(g.activate(g.dense(g.activate(g.dense(x, 4096)), 4096)), 1000)]


def mobilenet_v1(g):
    x = g.conv(g.input, 32, 3, 2)
    for width, stride in _stages((64, 128, 256, 512, 1024), (1, 2, 2, 6, 2)):
        x = g.conv(g.conv(x, x.channels, 3, stride, groups=x.channels), width)
    return g.classify(x)


def _inverted_residuals(g, x, stages):
    for width, depth, stride, kernel in stages:
        for block in range(depth):
            wide = g.conv(x, x.channels * 6)
            y = g.linear(
                g.conv(wide, wide.channels, kernel, 1 if block else stride, groups=wide.channels), width
            )
            x = g.op("Add", x, y) if block else y
    return g.classify(g.conv(x, 1280))


def mobilenet_v2(g):
    """The Caffe port, which has one more layer than the paper's, and halves the picture a stage later."""
    x = g.linear(g.conv(g.chain(g.input, (32, 3, 2), (32, 1)), 32, 3, groups=32), 16)
    stages = (24, 2, 2, 3), (32, 3, 2, 3), (64, 4, 1, 3), (96, 3, 2, 3), (160, 3, 2, 3), (320, 1, 1, 3)
    return _inverted_residuals(g, x, stages)


def efficientnet_lite0(g):
    x = g.linear(g.conv(g.conv(g.input, 32, 3, 2), 32, 3, groups=32), 16)
    stages = (24, 2, 2, 3), (40, 2, 2, 5), (80, 3, 2, 3), (112, 3, 1, 5), (192, 4, 2, 5), (320, 1, 1, 3)
    return _inverted_residuals(g, x, stages)


def squeezenet(g):
    x = g.conv(g.input, 64, 3, 2, padded=False)
    for widths in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = g.pool(x, 3, 2, ceil_mode=1)
        for width in widths:
            x = g.conv(x, width)
            x = g.concat(g.conv(x, width * 4), g.conv(x, width * 4, 3))
    return [g.op("GlobalAveragePool", g.conv(x, 1000))]


def shufflenet_v2(g):
    def filtered(x, width, stride):
        return g.conv(g.linear(x, x.channels, 3, stride, groups=x.channels), width)

    x = g.pool(g.conv(g.input, 24, 3, 2), 3, 2, 1)
    for half, depth, side in ((24, 4, 28), (48, 8, 14), (96, 4, 7)):
        for block in range(depth):
            kept, changed = g.halves(x) if block else (filtered(x, half, 2), x)
            x = g.concat(kept, filtered(g.conv(changed, half), half, 1 if block else 2))
            x = g.reshape(g.transpose(g.reshape(x, 2, half, side, side), 0, 2, 1, 3, 4), -1, side, side)
    return g.classify(g.conv(x, 1024))


def densenet121(g):
    x = _stem(g, g.input)
    for stage, depth in enumerate((6, 12, 24, 16)):
        if stage:
            x = g.pool(g.linear(x, x.channels // 2), 2, 2, kind="AveragePool")
        for _ in range(depth):
            x = g.concat(x, g.linear(g.conv(g.activate(g.norm(x)), 128), 32, 3))
        x = g.activate(g.norm(x))
    return g.classify(x)


def googlenet(g):
    def normalized(x):
        return g.op("LRN", x, size=5)

    x = normalized(g.pool(g.conv(g.input, 64, 7, 2), 3, 2, ceil_mode=1))
    x = normalized(g.chain(x, (64, 1), (192, 3)))
    for stage in (
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ):
        x = g.pool(x, 3, 2, ceil_mode=1)
        for one, before_three, three, before_five, five, pooled in stage:
            x = g.concat(
                g.conv(x, one),
                g.chain(x, (before_three, 1), (three, 3)),
                g.chain(x, (before_five, 1), (five, 5)),
                g.conv(g.pool(x, 3, 1, 1), pooled),
            )
    return g.classify(x)


def inception_v3(g):
    def averaged(x, width):
        return g.conv(g.pool(x, 3, 1, 1, "AveragePool", count_include_pad=1), width)

    def halved(x, width):
        return g.conv(x, width, 3, 2, padded=False)

    def forked(x):
        return g.conv(x, 384, (1, 3)), g.conv(x, 384, (3, 1))

    x = g.pool(g.conv(g.chain(g.input, (32, 3, 2), (32, 3), padded=False), 64, 3), 3, 2)
    x = g.pool(g.chain(x, (80, 1), (192, 3), padded=False), 3, 2)
    for width in (32, 64, 64):
        five, threes = g.chain(x, (48, 1), (64, 5)), g.chain(x, (64, 1), (96, 3), (96, 3))
        x = g.concat(g.conv(x, 64), five, threes, averaged(x, width))
    x = g.concat(halved(x, 384), halved(g.chain(x, (64, 1), (96, 3)), 96), g.pool(x, 3, 2))
    row, column = (1, 7), (7, 1)
    for width in (128, 160, 160, 192):
        once = g.chain(x, (width, 1), (width, row), (192, column))
        twice = g.chain(x, (width, 1), (width, column), (width, row), (width, column), (192, row))
        x = g.concat(g.conv(x, 192), once, twice, averaged(x, 192))
    crossed = g.chain(x, (192, 1), (192, row), (192, column))
    x = g.concat(halved(g.conv(x, 192), 320), halved(crossed, 192), g.pool(x, 3, 2))
    for _ in range(2):
        shallow, deep = forked(g.conv(x, 384)), forked(g.chain(x, (448, 1), (384, 3)))
        x = g.concat(g.conv(x, 320), *shallow, *deep, averaged(x, 192))
    return g.classify(x)


def espcn(g):
    x = g.linear(g.chain(g.input, (64, 5), (32, 3)), 27, 3)
    return [g.op("Sigmoid", g.op("DepthToSpace", x, blocksize=3, mode="CRD"))]


def real_esrgan(g):
    x = g.op("DepthToSpace", g.linear(g.chain(g.input, *[(64, 3)] * 33), 48, 3), blocksize=4, mode="CRD")
    return [g.op("Add", x, g.upsample(g.input, 4))]


def c3d(g):
    """Tells actions apart in clips of 16 frames."""
    x, cube = g.input, {"kernel_shape": [3] * 3, "pads": [1] * 6}
    for stage, (width, depth) in enumerate(((64, 1), (128, 1), (256, 2), (512, 2), (512, 2))):
        for _ in range(depth):
            weights = g.weights(width, x.channels, 3, 3, 3)
            x = g.activate(g.op("Conv", x, weights, g.weights(width), channels=width, **cube))
        window, padding = (2 if stage else 1, 2, 2), int(stage == 4)
        x = g.pool(x, window, window, (0, padding, padding) * 2)
    x = g.op("Flatten", x, channels=8192)
    return [g.dense(g.activate(g.dense(g.activate(g.dense(x, 4096)), 4096)), 101)]


def openpose(g):
    """For COCO's 18 joints: the start of VGG-19, and six stages that each refine limbs and joints."""
    x = g.input
    for width, depth in ((64, 2), (128, 2), (256, 4)):
        x = g.pool(g.chain(x, *[(width, 3)] * depth), 2, 2)
    features = g.chain(x, (512, 3), (512, 3), (256, 3), (128, 3))
    maps = [g.linear(g.chain(features, *[(128, 3)] * 3, (512, 1)), width) for width in (38, 19)]
    for _ in range(5):
        x = g.concat(*maps, features)
        maps = [g.linear(g.chain(x, *[(128, 7)] * 5, (128, 1)), width) for width in (38, 19)]
    return [g.concat(*reversed(maps))]


def lprnet(g):
    def block(x, width):
        return g.chain(x, (width // 4, 1), (width // 4, (3, 1)), (width // 4, (1, 3)), (width, 1))

    def thinned(x):
        """Keeps 64 of the channels."""
        turned = g.transpose(g.pool(x, 3, (1, 2)), 0, 3, 2, 1)
        return Tensor(g.transpose(g.pool(turned, 1, (1, x.channels // 64)), 0, 3, 2, 1).name, 64)

    def normalized(x):
        return g.op("Div", x, g.op("ReduceMean", g.op("Mul", x, x), axes=[0, 1, 2, 3], keepdims=0))

    first = g.conv(g.input, 64, 3, padded=False)
    second = block(g.pool(first, 3, 1), 128)
    third = block(block(thinned(second), 256), 256)
    last = g.chain(thinned(third), (256, (1, 4)), (68, (13, 1)), padded=False)
    windows = (first, 5, 5), (second, 5, 5), (third, (4, 10), (4, 2))
    levels = [*(g.pool(*window, kind="AveragePool") for window in windows), last]
    return [g.op("ReduceMean", g.linear(g.concat(*map(normalized, levels)), 68), axes=[2], keepdims=0)]


def bert(g):
    """BERT-base, with a tag for each token."""

    def normalized(x, y):
        return g.op("LayerNormalization", g.op("Add", x, y), g.weights(768, mean=1), g.weights(768))

    def heads(x, *order):
        return g.transpose(g.reshape(g.dense(x, 768), -1, 12, 64), *order)

    def scaled(x, factor, kind="Mul"):
        return g.op(kind, x, g.constant(factor, np.float32))

    x = normalized(g.op("Gather", g.weights(21128, 768), g.input, channels=768), g.weights(1, 256, 768))
    for _ in range(12):
        scores = scaled(g.op("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1)), 0.125)
        heard = g.op("MatMul", g.op("Softmax", scores), heads(x, 0, 2, 1, 3))
        x = normalized(x, g.dense(g.reshape(g.transpose(heard, 0, 2, 1, 3), -1, 768), 768))
        wide = g.dense(x, 3072)
        gate = scaled(g.op("Erf", scaled(wide, 2**0.5, "Div")), 1, "Add")
        x = normalized(x, g.dense(scaled(g.op("Mul", wide, gate), 0.5), 768))
    return [g.dense(x, 7)]
