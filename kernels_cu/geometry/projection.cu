// Affine transforms and spherical projection: one pass over the points each.

struct Matrix { double rows[3][4]; };
struct View { double top, bottom; };

// A thread for each element, so that reads and writes are coalesced however many columns there are.
template <class Real>
__global__ void transform(const Real* __restrict__ points, i64 rows, i64 columns, Matrix matrix, Real* out) {
  const i64 element = thread_number(), column = element % columns;
  if (element >= rows * columns) return;
  Real value = points[element];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (column == axis) value = exact::convert<Real>(affine(matrix.rows[axis], points + element - axis));
  }
  out[element] = value;
}

// Also lowers each pixel of `image`, which starts at inf, to its nearest range.
template <class Real>
__global__ void find_pixels(const Real* __restrict__ points, i64 rows, i64 columns, i64 height, i64 width,
                            View view, int* pixels, Real* ranges, Real* image) {
  constexpr double TURN = 2 * 3.141592653589793;
  const i64 row = thread_number();
  if (row >= rows) return;
  const Real* point = points + row * columns;
  const double x = exact::convert<double>(point[0]), y = exact::convert<double>(point[1]);
  const double z = exact::convert<double>(point[2]);
  const double level = exact::add(exact::multiply(x, x), exact::multiply(y, y));
  const Real range = exact::convert<Real>(exact::square_root(exact::add(level, exact::multiply(z, z))));
  const double pitch = atan2(z, exact::square_root(level));
  i64 down = -1, around = -1;
  if (view.bottom <= pitch && pitch <= view.top && bits_of(range) != 0 && isfinite(range)) {
    down = min(i64((view.top - pitch) / (view.top - view.bottom) * height), height - 1);
    around = min(i64((0.5 - atan2(y, x) / TURN) * width), width - 1);
    atomicMin((BitsOf<Real>*)image + down * width + around, bits_of(range));
  }
  pixels[2 * row] = down, pixels[2 * row + 1] = around, ranges[row] = range;
}

// Of the points at a pixel's range, the lowest row wins. `indices` starts at -1, the highest unsigned.
template <class Real>
__global__ void keep_nearest(const int* __restrict__ pixels, const Real* __restrict__ ranges, i64 rows,
                             i64 width, const Real* __restrict__ image, int* indices) {
  const i64 row = thread_number();
  if (row >= rows || pixels[2 * row] < 0) return;
  const i64 pixel = pixels[2 * row] * width + pixels[2 * row + 1];
  if (bits_of(ranges[row]) == bits_of(image[pixel])) atomicMin((u32*)indices + pixel, u32(row));
}
