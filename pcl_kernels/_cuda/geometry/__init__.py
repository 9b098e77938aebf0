"""Normals, filters, clusters, planes and projections."""
