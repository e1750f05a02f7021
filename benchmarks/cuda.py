"""Transfers from a CUDA GPU, beside the usual unchecked ways."""

import torch

from statusor_device import to_tensor, to_tensors

from .transfer import compare, small_arrays


def non_blocking(tensors):
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    torch.cuda.synchronize()
    return [copy.numpy() for copy in copies]


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU and a CUDA build of torch.")
    print(torch.cuda.get_device_name())
    small = [torch.tensor(array, device="cuda") for array in small_arrays(1000)]
    large = torch.ones(1 << 26, device="cuda")
    torch.cuda.synchronize()
    compare("1,000 small tensors", lambda: small, to_tensors, "non-blocking copies", non_blocking)
    compare("one tensor of 256 MB", lambda: large, to_tensor, ".cpu()", torch.Tensor.cpu)
