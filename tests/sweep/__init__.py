"""The size sweep: every operator against its naive reference, at every small size and around each constant.

``python -m tests.sweep`` runs it for as long as asked, and ``test_sweep.py`` runs a fixed part.
"""
