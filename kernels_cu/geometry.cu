// Boxes, planes, rigid motions and spherical projection: one pass over the points each.

struct Box { double lower[3], upper[3]; };
struct Matrix { double rows[3][4]; };
struct Slab { double origin[3], reach; };
struct Band { double plane[4], reach; };
struct View { double top, bottom; };

// row[:3] . point + row[3], with the CPU's bits.
template <class Real>
__device__ double affine(const double* row, const Real* point) {
  double total = -0.0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    total = exact::add(total, exact::multiply(row[axis], exact::convert<double>(point[axis])));
  }
  return exact::add(total, row[3]);
}

template <class Real>
__global__ void mark_near_plane(const Real* __restrict__ points, i64 rows, i64 columns, Band band,
                                unsigned char* near) {
  const i64 row = thread_number();
  if (row < rows) near[row] = fabs(affine(band.plane, points + row * columns)) <= band.reach;
}

template <class Real>
__global__ void mark_inside(const Real* __restrict__ points, i64 rows, i64 columns, Box box,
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

// A thread for each element, so that reads and writes are coalesced however many columns there are.
template <class Real>
__global__ void move_points(const Real* __restrict__ points, i64 rows, i64 columns, Matrix matrix,
                            Real* out) {
  const i64 element = thread_number(), column = element % columns;
  if (element >= rows * columns) return;
  Real value = points[element];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (column == axis) value = exact::convert<Real>(affine(matrix.rows[axis], points + element - axis));
  }
  out[element] = value;
}

// A block tries one group of planes on one run of points.
template <class Real>
__global__ void count_near_planes(const Real* __restrict__ points, i64 rows, i64 columns, Slab slab,
                                  const Real* __restrict__ planes, i64 count, u64* counts) {
  __shared__ u32 totals[PLANES_PER_BLOCK];
  const i64 groups = (count + PLANES_PER_BLOCK - 1) / PLANES_PER_BLOCK;
  const i64 first_plane = blockIdx.x % groups * PLANES_PER_BLOCK;
  const int tried = min(count - first_plane, i64(PLANES_PER_BLOCK));
  if (threadIdx.x < PLANES_PER_BLOCK) totals[threadIdx.x] = 0;

  Real xyz[POINTS_PER_THREAD][3];
#pragma unroll
  for (int turn = 0; turn < POINTS_PER_THREAD; ++turn) {
    const i64 row = (blockIdx.x / groups * POINTS_PER_THREAD + turn) * BLOCK + threadIdx.x;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const Real value = row < rows ? points[row * columns + axis] : not_a_number<Real>();
      xyz[turn][axis] = exact::subtract(value, exact::convert<Real>(slab.origin[axis]));
    }
  }
  __syncthreads();

  const BitsOf<Real> reach = bits_of(exact::convert<Real>(slab.reach));
  for (int number = 0; number < tried; ++number) {
    const Real* plane = planes + 4 * (first_plane + number);
    u32 near = 0;
#pragma unroll
    for (int turn = 0; turn < POINTS_PER_THREAD; ++turn) {
      Real height = exact::multiply(xyz[turn][0], plane[0]);
      height = exact::add(height, exact::multiply(xyz[turn][1], plane[1]));
      height = exact::add(exact::add(height, exact::multiply(xyz[turn][2], plane[2])), plane[3]);
      near += __popc(__ballot_sync(ALL_LANES, bits_of(magnitude(height)) <= reach));
    }
    if (lane_number() == 0 && near) atomicAdd(totals + number, near);
  }
  __syncthreads();
  if (int(threadIdx.x) < tried) atomicAdd(counts + first_plane + threadIdx.x, u64(totals[threadIdx.x]));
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
