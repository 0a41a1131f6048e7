"""Safetensors files for tests that never load them."""

import json
import math


def write_tensor_file(path, tensor_name="weight", shape=(1,)):
    """Write a sparse safetensors file with one tensor of zero bytes."""
    byte_count = math.prod(shape)
    tensor = {"dtype": "U8", "shape": shape, "data_offsets": [0, byte_count]}
    header = json.dumps({tensor_name: tensor}).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + byte_count)
