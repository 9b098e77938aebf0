// Affine transforms, and cylindrical and spherical projections: one pass over the points each.

struct Matrix { double rows[3][4]; };
struct View { double top, bottom; };

// A thread for each element, so that reads and writes are coalesced however many columns there are. A batch
// has `splits` and its `matrices`; one cloud has only `matrix`, which needs no upload.
template <class Real>
__global__ void transform(const Real* __restrict__ points, i64 rows, i64 columns, Matrix matrix,
                          const i64* __restrict__ splits, i64 clouds, const double* __restrict__ matrices,
                          Real* out) {
  const i64 element = thread_number(), column = element % columns;
  if (element >= rows * columns) return;
  Real value = points[element];
  if (splits && column < 3) {
    const double* row = matrices + 12 * segment_of(splits, clouds, element / columns) + 4 * column;
    value = exact::convert<Real>(affine(row, points + element - column));
  }
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (splits || column != axis) continue;
    value = exact::convert<Real>(affine(matrix.rows[axis], points + element - axis));
  }
  out[element] = value;
}

// `out` starts as a copy of the points.
template <class Real>
__global__ void to_cylindrical(i64 rows, i64 columns, Real* out) {
  if (thread_number() >= rows) return;
  Real* point = out + thread_number() * columns;
  const double x = exact::convert<double>(point[0]), y = exact::convert<double>(point[1]);
  const double level = exact::add(exact::multiply(x, x), exact::multiply(y, y));
  point[0] = exact::convert<Real>(exact::square_root(level));
  point[1] = isfinite(x) && isfinite(y) ? exact::convert<Real>(arctangent(y, x)) : not_a_number<Real>();
}

// Also lowers each pixel of `image`, which starts at inf, to its nearest range, and counts the points that
// are missing and those out of view.
template <class Real>
__global__ void find_pixels(const Real* __restrict__ points, i64 rows, i64 columns, i64 height, i64 width,
                            View view, i64 clamps, int* pixels, Real* ranges, Real* image, u64* dropped) {
  const i64 row = thread_number();
  bool is_missing = false, is_unseen = false;
  if (row < rows) {
    const Real* point = points + row * columns;
    const double x = exact::convert<double>(point[0]), y = exact::convert<double>(point[1]);
    const double z = exact::convert<double>(point[2]);
    const double level = exact::add(exact::multiply(x, x), exact::multiply(y, y));
    const Real range = exact::convert<Real>(exact::square_root(exact::add(level, exact::multiply(z, z))));
    const double pitch = arctangent(z, exact::square_root(level));
    is_missing = !isfinite(range);
    is_unseen = !is_missing && !clamps && !(view.bottom <= pitch && pitch <= view.top && bits_of(range) != 0);
    i64 down = -1, around = -1;
    if (!is_missing && !is_unseen) {
      down = i64(min(max((view.top - pitch) / (view.top - view.bottom) * height, 0.0), height - 1.0));
      around = min(i64((0.5 - arctangent(y, x) / (2 * PI)) * width), width - 1);
      atomicMin((BitsOf<Real>*)image + down * width + around, bits_of(range));
    }
    pixels[2 * row] = down, pixels[2 * row + 1] = around, ranges[row] = range;
  }
  block_add(dropped, is_missing);
  block_add(dropped + 1, is_unseen);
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
