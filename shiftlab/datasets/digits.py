"""Handwritten digits."""

import io

import numpy as np

from shiftlab.datasets.labelled import Labelled
from shiftlab.datasets.sources import Source

_MNIST_SITE = "https://ossci-datasets.s3.amazonaws.com/mnist"
_MNIST_IMAGES = Source(
    "mnist/t10k-images-idx3-ubyte",
    f"{_MNIST_SITE}/t10k-images-idx3-ubyte.gz",
    "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
)
_MNIST_LABELS = Source(
    "mnist/t10k-labels-idx1-ubyte",
    f"{_MNIST_SITE}/t10k-labels-idx1-ubyte.gz",
    "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
)
_USPS_SITE = "https://hastie.su.domains/ElemStatLearn/datasets"
_USPS = {
    "zip.train": "abc9f5c75b997cabe66b5d01727d5a681c69298e1641a8d37b55433a52129dc0",
    "zip.test": "6bde17b4f1cd68e0630cd2751d6495b5795d9165ab2dc4a0be8b7002b732f4cc",
}


def mnist() -> Labelled:
    """The 10,000 images of MNIST's test set, as rows of 28 × 28 pixels from 0 (blank) to 1.

    The label is the digit. From Yann LeCun, Corinna Cortes and Christopher Burges, after NIST.
    """
    pixels = np.frombuffer(_MNIST_IMAGES.read(), np.uint8, offset=16).reshape(-1, 28 * 28)
    digits = np.frombuffer(_MNIST_LABELS.read(), np.uint8, offset=8)
    return Labelled(pixels.astype(np.float32) / 255, digits.astype(int))


def usps() -> Labelled:
    """The 7,291 training images and then the 2,007 test images, as 16 × 16 pixels from −1 to 1.

    The label is the digit. Prepared by Yann LeCun and colleagues at AT&T.
    """
    sources = (
        Source(f"usps/{name}", f"{_USPS_SITE}/{name}.gz", sha) for name, sha in _USPS.items()
    )
    table = np.vstack([np.loadtxt(io.BytesIO(source.read())) for source in sources])
    return Labelled(table[:, 1:], table[:, 0].astype(int))
