"""Neighbour searches, their edges, and sampling."""
