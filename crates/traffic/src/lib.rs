//! Traffic generator and analyser.
