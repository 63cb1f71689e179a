"""trainer, a training framework for C++. This folder holds the program, its plugins and its SDK."""
