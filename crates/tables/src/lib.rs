//! Prefix and MAC address tables with batch look-ups.
