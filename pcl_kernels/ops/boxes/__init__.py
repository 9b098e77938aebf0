"""Upright boxes."""
