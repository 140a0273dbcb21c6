//! Configuration files and the control socket.
