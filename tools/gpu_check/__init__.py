"""The checks of the GPU kit. They need only torch and the standard library."""
