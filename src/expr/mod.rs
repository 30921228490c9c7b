//! Scalar expressions on Arrow kernels.
