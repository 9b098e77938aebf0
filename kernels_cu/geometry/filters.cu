// Which points are inside a box.

struct Box { double lower[3], upper[3]; };

template <class Real>
__global__ void in_bounds(const Real* __restrict__ points, i64 rows, i64 columns, Box box,
                          unsigned char* inside) {
  const i64 row = thread_number();
  if (row >= rows) return;
  bool all = true;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const double value = exact::convert<double>(points[row * columns + axis]);
    all &= box.lower[axis] <= value && value < box.upper[axis];
  }
  inside[row] = all;
}
