//! The CNI plugin, which joins pods to the data plane of their node.

#![forbid(unsafe_code)]
