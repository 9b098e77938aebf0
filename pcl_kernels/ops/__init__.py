"""The public functions, each written once against a backend's array module and primitives."""
