"""Pure array operations: distances, convolution, warps and augmentation."""
