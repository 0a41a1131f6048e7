"""Selects PyTorch's attention kernels for training and for the transformers engine."""

import torch


def disable_cudnn_attention() -> None:
    """Exclude cuDNN from the attention backends of this process.

    It builds an execution plan for each new tensor shape, and the shape changes with every decoded token and
    nearly every training batch.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)
