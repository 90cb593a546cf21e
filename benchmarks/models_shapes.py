"""The shapes of the five models that people wait for, their data, and the arithmetic of one step."""

import itertools

import numpy as np

RATE = 0.001  # Adam's
SHAPES = {
    "mnist": {"batch": 128, "inputs": 784, "widths": [256], "classes": 10},
    "medium": {"batch": 50, "inputs": 100, "widths": [150, 75], "classes": 7},
    "cnn": {"batch": 64, "inputs": 1, "side": 28, "kernel": 5, "widths": [6, 16], "classes": 10},
    "lstm": {"batch": 32, "steps": 32, "inputs": 32, "widths": [128], "classes": 65},
    "gpt": {"batch": 32, "steps": 16, "widths": [64], "heads": 4, "blocks": 4, "classes": 27},
}


def shapes_of(name, seed=None):
    """The usual shapes or, with a seed, others of the same kind: each size is 2/3 to 3/2 of the usual one."""
    usual = SHAPES[name]
    if seed is None:
        return dict(usual)
    rng = np.random.default_rng([seed, list(SHAPES).index(name)])

    def near(size):
        return [near(n) for n in size] if isinstance(size, list) else round(size * 1.5 ** rng.uniform(-1, 1))

    shapes = {key: near(size) for key, size in usual.items()}
    if name == "cnn":
        shapes |= {"inputs": int(rng.choice([1, 3])), "kernel": int(rng.choice([3, 5]))}
    if name == "gpt":  # The heads share the width evenly.
        shapes["widths"] = [shapes["widths"][0] // shapes["heads"] * shapes["heads"]]
    return shapes


def tenfold(shapes, key):
    """The same shapes with ten times the batch, the widths or the steps."""
    return shapes | {key: (10 * np.array(shapes[key])).tolist()}


def sides(shapes):
    """The side of the image that each convolution gives, and then that of the last pooling."""
    side, result = shapes["side"], []
    for _ in shapes["widths"]:
        result.append(side - shapes["kernel"] + 1)
        side = result[-1] // 2
    return [*result, side]


def batch_of(shapes):
    """Inputs and labels."""
    rng, batch = np.random.default_rng(0), shapes["batch"]
    if "steps" in shapes:
        return tuple(rng.integers(shapes["classes"], size=(2, batch, shapes["steps"])))
    image = (shapes["side"],) * 2 if "side" in shapes else ()
    x = rng.normal(size=(batch, shapes["inputs"], *image)).astype(np.float32)
    return x, rng.integers(shapes["classes"], size=batch)


def flops(name, shapes):
    """The arithmetic of a step's products. Each has two more on the way back, or one if it reads the data."""
    widths, classes = shapes["widths"], shapes["classes"]
    if name == "gpt":
        (width,) = widths
        each_row = 3 * (shapes["blocks"] * (12 * width + 2 * shapes["steps"]) + classes) * width
    elif name == "lstm":
        each_row = 3 * (4 * (shapes["inputs"] + widths[0]) + classes) * widths[0]
    else:
        layers = [n * m for n, m in itertools.pairwise([shapes["inputs"], *widths, classes])]
        if name == "cnn":
            *convolved, last = sides(shapes)
            uses = [(side * shapes["kernel"]) ** 2 for side in convolved] + [last**2]
            layers = [size * count for size, count in zip(layers, uses)]
        each_row = 3 * sum(layers) - layers[0]
    return 2 * each_row * shapes["batch"] * shapes.get("steps", 1)
