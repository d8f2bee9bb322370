"""The detectors that have published timings, for 80 classes. Each returns its outputs."""

import numpy as np


def _pyramid_pool(g, x, width):
    pools = [g.conv(x, x.channels // 2)]
    for _ in range(3):
        pools.append(g.pool(pools[-1], 5, 1, 2))
    return g.conv(g.concat(*pools), width)


def _wide_pools(g, x):
    return g.concat(x, *(g.pool(x, side, 1, side // 2) for side in (5, 9, 13)))


def _residuals(g, x, depth, *, adds=True, narrowing=1):
    for _ in range(depth):
        y = g.chain(x, (x.channels // narrowing, 1), (x.channels, 3))
        x = g.op("Add", x, y) if adds else y
    return x


def _c3(g, x, width, depth=1, *, adds=False):
    deep = _residuals(g, g.conv(x, width // 2), depth, adds=adds)
    return g.conv(g.concat(deep, g.conv(x, width // 2)), width)


def _c2f(g, x, width, depth=1, *, adds=False):
    parts = [*g.halves(g.conv(x, width))]
    for _ in range(depth):
        y = g.chain(parts[-1], (width // 2, 3), (width // 2, 3))
        parts.append(g.op("Add", parts[-1], y) if adds else y)
    return g.conv(g.concat(*parts), width)


def _c3_neck(g, large, middle, small):
    top = g.conv(small, 256)
    between = g.conv(_c3(g, g.concat(g.upsample(top), middle), 256), 128)
    maps = [_c3(g, g.concat(g.upsample(between), large), 128)]
    for side in (between, top):
        maps.append(_c3(g, g.concat(g.conv(maps[-1], side.channels, 3, 2), side), side.channels * 2))
    return maps


def _anchor_heads(g, maps):
    return [
        g.transpose(g.reshape(g.linear(x, 255), 3, 85, side, side), 0, 1, 3, 4, 2)
        for x, side in zip(maps, (80, 40, 20), strict=True)
    ]


def _channels_last(g, maps):
    return [g.transpose(x, 0, 2, 3, 1) for x in maps]


def yolov3_tiny(g):
    x = g.input
    for width in (16, 32, 64, 128, 256):
        middle = g.conv(x, width, 3)
        x = g.pool(middle, 2, 2)
    x = g.chain(g.pool(g.conv(x, 512, 3), 2, 1, (0, 0, 1, 1)), (1024, 3), (256, 1))
    joined = g.concat(g.upsample(g.conv(x, 128)), middle)
    return [g.linear(g.conv(x, 512, 3), 255), g.linear(g.conv(joined, 256, 3), 255)]


def yolov3(g):
    levels, outputs = [g.conv(g.input, 32, 3)], []
    for width, depth in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        levels.append(_residuals(g, g.conv(levels[-1], width, 3, 2), depth, narrowing=2))
    x = levels.pop()
    for width in (512, 256, 128):
        if outputs:
            x = g.concat(g.upsample(g.conv(x, width)), levels.pop())
        x = g.chain(x, *[(width, 1), (width * 2, 3)] * 2, (width, 1))
        outputs.append(g.linear(g.conv(x, width * 2, 3), 255))
    return outputs


def yolov5s(g):
    levels = [g.conv(g.input, 32, 6, 2)]
    for width, depth in ((64, 1), (128, 2), (256, 3), (512, 1)):
        levels.append(_c3(g, g.conv(levels[-1], width, 3, 2), width, depth, adds=True))
    return _anchor_heads(g, _c3_neck(g, *levels[2:4], _pyramid_pool(g, levels[4], 512)))


def yolov6n(g):
    def repeated(x, width, depth=4):
        return g.chain(x, *[(width, 3)] * depth)

    def fused(small, same, large):
        width = small.channels
        risen = g.op(
            "ConvTranspose", small, g.weights(width, width, 2, 2), kernel_shape=[2, 2], strides=[2, 2]
        )
        parts = risen, g.conv(same, width), g.chain(large, (width, 1), (width, 3, 2))
        return repeated(g.conv(g.concat(*parts), width), width)

    levels = [g.conv(g.input, 16, 3, 2)]
    for width, depth in ((32, 2), (64, 4), (128, 6), (256, 2)):
        levels.append(repeated(g.conv(levels[-1], width, 3, 2), width, depth))
    pools = [g.chain(levels[4], (128, 1), (128, 3), (128, 1))]
    for _ in range(3):
        pools.append(g.pool(pools[-1], 5, 1, 2))
    pooled = g.concat(g.conv(levels[4], 128), g.chain(g.concat(*pools), (128, 1), (128, 3)))
    top = g.chain(pooled, (256, 1), (64, 1))
    between = g.conv(fused(top, levels[3], levels[2]), 32)
    maps = [fused(between, levels[2], levels[1])]
    for side in (between, top):
        maps.append(repeated(g.concat(g.conv(maps[-1], side.channels, 3, 2), side), side.channels * 2))
    g.activation = "SiLU"
    stems = [g.conv(x, x.channels) for x in maps]
    return [g.linear(g.conv(x, x.channels, 3), width) for width in (4, 80) for x in stems]


def yolov7_tiny(g):
    def elan(x, half):
        parts = [g.conv(x, half), g.conv(x, half)]
        for _ in range(2):
            parts.append(g.conv(parts[-1], half, 3))
        return g.conv(g.concat(*reversed(parts)), half * 2)

    levels = [elan(g.chain(g.input, (32, 3, 2), (64, 3, 2)), 32)]
    for half in (64, 128, 256):
        levels.append(elan(g.pool(levels[-1], 2, 2), half))
    x = levels.pop()
    tops = [g.conv(g.concat(g.conv(_wide_pools(g, g.conv(x, 256)), 256), g.conv(x, 256)), 256)]
    for width in (128, 64):
        tops.append(
            elan(g.concat(g.conv(levels.pop(), width), g.upsample(g.conv(tops[-1], width))), width // 2)
        )
    maps = [tops.pop()]
    for width in (128, 256):
        maps.append(elan(g.concat(g.conv(maps[-1], width, 3, 2), tops.pop()), width // 2))
    return _anchor_heads(g, [g.conv(x, x.channels * 2, 3) for x in maps])


def yolov7(g):
    def elan(x, half):
        parts = [g.conv(x, half), g.conv(x, half)]
        for _ in range(2):
            parts.append(g.chain(parts[-1], (half, 3), (half, 3)))
        return g.conv(g.concat(*reversed(parts)), half * 4)

    def neck_elan(x, width):
        parts = [g.conv(x, width), g.conv(x, width)]
        for _ in range(4):
            parts.append(g.conv(parts[-1], width // 2, 3))
        return g.conv(g.concat(*reversed(parts)), width)

    def halved(x, width):
        return g.chain(x, (width, 1), (width, 3, 2)), g.conv(g.pool(x, 2, 2), width)

    levels = [elan(g.chain(g.input, (32, 3), (64, 3, 2), (64, 3), (128, 3, 2)), 64)]
    for half in (128, 256, 256):
        levels.append(elan(g.concat(*halved(levels[-1], levels[-1].channels // 2)), half))
    x = levels.pop()
    pooled = g.chain(_wide_pools(g, g.chain(x, (512, 1), (512, 3), (512, 1))), (512, 1), (512, 3))
    tops = [g.conv(g.concat(pooled, g.conv(x, 512)), 512)]
    for width in (256, 128):
        risen = g.upsample(g.conv(tops[-1], width))
        tops.append(neck_elan(g.concat(g.conv(levels.pop(), width), risen), width))
    maps = [tops.pop()]
    for width in (128, 256):
        maps.append(neck_elan(g.concat(*halved(maps[-1], width), tops.pop()), width * 2))
    return _anchor_heads(g, [g.conv(x, x.channels * 2, 3) for x in maps])


def yolov8(g, base):
    """The three maps of boxes, and then the three of classes."""
    levels = [g.conv(g.input, base, 3, 2)]
    for factor, depth in ((2, 1), (4, 2), (8, 2), (16, 1)):
        levels.append(_c2f(g, g.conv(levels[-1], base * factor, 3, 2), base * factor, depth, adds=True))
    tops = [_pyramid_pool(g, levels.pop(), base * 16)]
    for factor in (8, 4):
        tops.append(_c2f(g, g.concat(g.upsample(tops[-1]), levels.pop()), base * factor))
    maps = [tops.pop()]
    for factor in (4, 8):
        maps.append(_c2f(g, g.concat(g.conv(maps[-1], base * factor, 3, 2), tops.pop()), base * factor * 2))
    heads = (64, 64), (max(base * 4, 80), 80)
    return [g.linear(g.chain(x, (inner, 3), (inner, 3)), width) for inner, width in heads for x in maps]


def yolov8n(g):
    return yolov8(g, 16)


def yolov8s(g):
    return yolov8(g, 32)


def yolov8s_decoded(g):
    """As Ultralytics exports it, with the boxes' arithmetic in the network."""
    maps = yolov8s(g)
    g.keep_floats()
    x = g.concat(*(g.reshape(g.concat(*maps[level::3]), 144, -1) for level in range(3)), axis=2)
    bins = g.op("Softmax", g.transpose(g.reshape(g.slice(x, 0, 64), 4, 16, -1), 0, 2, 1, 3), axis=1)
    sides = g.reshape(g.op("Conv", bins, g.weights(1, 16, 1, 1), kernel_shape=[1, 1], channels=4), 4, -1)
    before, after = g.halves(sides)
    low, high = g.op("Sub", g.weights(1, 2, 8400), before), g.op("Add", after, g.weights(1, 2, 8400))
    centres = g.op("Div", g.op("Add", low, high), g.constant(2, np.float32))
    boxes = g.op("Mul", g.concat(centres, g.op("Sub", high, low)), g.weights(1, 8400))
    return [g.concat(boxes, g.op("Sigmoid", g.slice(x, 64, 144)))]


def yolox_s(g):
    corners = (g.slice(g.slice(g.input, y, 640, 2, 2), x, 640, 3, 2) for x in (0, 1) for y in (0, 1))
    levels = [g.conv(g.concat(*corners), 32, 3)]
    for width, depth in ((64, 1), (128, 3), (256, 3)):
        levels.append(_c3(g, g.conv(levels[-1], width, 3, 2), width, depth, adds=True))
    small = _c3(g, g.conv(_wide_pools(g, g.chain(levels[-1], (512, 3, 2), (256, 1))), 512), 512)
    outputs = []
    for x in _c3_neck(g, *levels[2:], small):
        stem = g.conv(x, 128)
        boxes, classes = (g.chain(stem, (128, 3), (128, 3)) for _ in range(2))
        outputs += [g.linear(boxes, 4), g.linear(boxes, 1), g.linear(classes, 80)]
    return _channels_last(g, outputs)


def retinaface(g):
    """On a MobileNet of a quarter's width. Its outputs are boxes, scores and landmarks."""

    def separable(x, *layers):
        for width, stride in layers:
            x = g.conv(g.conv(x, x.channels, 3, stride, groups=x.channels), width)
        return x

    def context(x):
        near = g.conv(x, 16, 3)
        parts = g.linear(x, 32, 3), g.linear(near, 16, 3), g.linear(g.conv(near, 16, 3), 16, 3)
        return g.activate(g.concat(*parts), "Relu")

    def head(width):
        turned = _channels_last(g, [g.linear(x, width * 2) for x in maps])
        return g.concat(*(g.reshape(x, -1, width) for x in turned))

    levels = [separable(g.conv(g.input, 8, 3, 2), (16, 1), (32, 2), (32, 1), (64, 2), (64, 1))]
    levels.append(separable(levels[-1], (128, 2), *[(128, 1)] * 5))
    maps = [g.conv(separable(levels[-1], (256, 2), (256, 1)), 64)]
    for x in reversed(levels):
        maps.insert(0, g.conv(g.op("Add", g.conv(x, 64), g.upsample(maps[0])), 64, 3))
    maps = [context(x) for x in maps]
    return [head(4), g.op("Softmax", head(2)), head(10)]
