// The lengths of a neighbour table's edges, and their gradients. A thread takes an edge; index -1 gives 0.

template <class Real>
__global__ void edge_lengths(const Real* __restrict__ points, const Real* __restrict__ queries,
                             const int* __restrict__ indices, i64 edges, i64 k, i64 dimensions,
                             Real* squares) {
  const i64 edge = thread_number();
  if (edge >= edges) return;
  const i64 query = edge / k * dimensions, point = indices[edge] * dimensions;
  Real square = 0;
  for (i64 axis = 0; point >= 0 && axis < dimensions; ++axis) {
    square = add_axis<2>(square, exact::subtract(queries[query + axis], points[point + axis]));
  }
  squares[edge] = square;
}

// `grad` times the gradient of each distance with respect to its query.
template <class Real>
__global__ void edge_slopes(const Real* __restrict__ grad, const Real* __restrict__ points,
                            const Real* __restrict__ queries, const int* __restrict__ indices, i64 edges,
                            i64 k, i64 dimensions, i64 norm, i64 take_root, Real* slopes) {
  const i64 edge = thread_number();
  if (edge >= edges) return;
  Real* slope = slopes + edge * dimensions;
  if (indices[edge] < 0) {
    for (i64 axis = 0; axis < dimensions; ++axis) slope[axis] = 0;
    return;
  }
  const Real *query = queries + edge / k * dimensions, *point = points + indices[edge] * dimensions;
  Real square = 0, width = 0;
  i64 widest = -1;
  for (i64 axis = 0; axis < dimensions; ++axis) {
    const Real gap = exact::subtract(query[axis], point[axis]);
    square = add_axis<2>(square, gap);
    if (exact::less(width, magnitude(gap))) width = magnitude(gap), widest = axis;
  }
  const Real own = grad[edge];
  const Real factor = !take_root       ? exact::add(own, own)
                      : bits_of(square) ? exact::divide(own, exact::square_root(square))
                                        : 0;
  for (i64 axis = 0; axis < dimensions; ++axis) {
    const Real gap = exact::subtract(query[axis], point[axis]);
    if (norm == 2) slope[axis] = exact::multiply(gap, factor);
    else if (norm == MAX_NORM && axis != widest) slope[axis] = 0;
    else slope[axis] = exact::multiply(own, Real(exact::less(Real(0), gap) ? 1 : -1));
  }
}
