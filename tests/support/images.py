"""Images for tests."""

from base64 import b64decode, b64encode
from io import BytesIO

import numpy as np
from PIL import Image


def create_test_image(width=48, height=32):
    """Return a blue image with a red top-left quadrant, so that any rotation or flip is detectable."""
    image = Image.new("RGB", (width, height), "blue")
    image.paste("red", (0, 0, width // 2, height // 2))
    return image


def to_image_bytes(image, image_format="PNG", **options):
    image.save(file := BytesIO(), image_format, **options)
    return file.getvalue()


def to_base64_image(image=None, image_format="PNG", **options):
    content = (
        image
        if isinstance(image, bytes)
        else to_image_bytes(image or create_test_image(), image_format, **options)
    )
    return b64encode(content).decode()


def encode_with_exif_rotation(image, image_format="JPEG"):
    """Return `image` encoded as by a phone held upright: rotated pixels and an EXIF orientation tag."""
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "a maker"
    return to_image_bytes(
        image.transpose(Image.Transpose.ROTATE_90), image_format, exif=exif, quality=100, subsampling=0
    )


def create_depth_image(values):
    return Image.fromarray(np.asarray(values, np.uint16))


def extract_request_images(request):
    """Return the pixels of each image in the model `request`."""
    parts = [p for m in request["messages"] if isinstance(m["content"], list) for p in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [np.asarray(Image.open(BytesIO(b64decode(url.partition(",")[2])))) for url in urls]
