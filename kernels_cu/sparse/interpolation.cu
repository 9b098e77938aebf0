// Weighted sums of rows, and the corners and weights that make them trilinear, with the CPU's bits.

constexpr int CORNERS = 8;

template <class Real, int WIDTH>
struct __align__(WIDTH * sizeof(Real)) Channels {
  Real values[WIDTH];
};

// A thread takes WIDTH channels, of which a row has `groups`.
template <class Real, int WIDTH>
__global__ void interpolate(const Real* __restrict__ values, i64 groups, const int* __restrict__ indices,
                            const Real* __restrict__ weights, i64 rows, i64 terms, Real* out) {
  using Group = Channels<Real, WIDTH>;
  const i64 row = thread_number() / groups, group = thread_number() % groups;
  if (row >= rows) return;
  Group total = {};
#pragma unroll 4
  for (i64 term = row * terms; term < (row + 1) * terms; ++term) {
    const Real weight = weights[term];
    if (indices[term] < 0 && !isnan(weight)) continue;
    const Group given = indices[term] < 0 ? Group{} : ((const Group*)values)[indices[term] * groups + group];
#pragma unroll
    for (int channel = 0; channel < WIDTH; ++channel) {
      total.values[channel] =
          exact::add(total.values[channel], exact::multiply(given.values[channel], weight));
    }
  }
  ((Group*)out)[thread_number()] = total;
}

// From the fractions of the way to the upper corner, which is number 4 dx + 2 dy + dz.
template <class Real>
__device__ Real corner_weight(const Real (&fractions)[3], int corner) {
  Real weight = 1;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    weight = exact::multiply(
        weight, corner & 4 >> axis ? fractions[axis] : exact::subtract(Real(1), fractions[axis]));
  }
  return weight;
}

template <class Real>
__device__ double clamp(Real position, double lowest, double highest) {
  return fmin(fmax(exact::convert<double>(position), lowest), highest);
}

// A thread takes one corner.
template <class Real>
__global__ void trilinear_weights(const Real* __restrict__ positions, i64 rows, i64 columns, i64 size_x,
                                  i64 size_y, i64 size_z, const int* clouds, int* indices, Real* weights) {
  const i64 row = thread_number() / CORNERS, corner = thread_number() % CORNERS,
            sizes[] = {size_x, size_y, size_z};
  if (row >= rows) return;
  const Real* point = positions + row * columns;
  i64 index = clouds ? clouds[row] : 0;
  Real fractions[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const double position = clamp(point[axis], 0, sizes[axis] - 1), cell = floor(position);
    fractions[axis] = exact::convert<Real>(position - cell);
    index = index * sizes[axis] + i64(cell) + (corner & 4 >> axis && position > cell);
  }
  indices[thread_number()] = is_finite(point, 3) ? index : -1;
  weights[thread_number()] = is_finite(point, 3) ? corner_weight(fractions, corner) : not_a_number<Real>();
}

template <class Real>
__global__ void lower_corners(const Real* __restrict__ positions, i64 rows, i64 columns, int* cells) {
  const i64 row = thread_number() / 3, axis = thread_number() % 3;
  if (row < rows)
    cells[thread_number()] = floor(clamp(positions[row * columns + axis], -1.0 - MAX_ROWS, MAX_ROWS));
}

template <class Real>
__global__ void sparse_trilinear_weights(const Real* __restrict__ positions, i64 rows, i64 columns,
                                         const int* __restrict__ cells, const int* __restrict__ table,
                                         int* indices, Real* weights) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const Real* point = positions + row * columns;
  double fractions[3], own[CORNERS], total = 0;  // in float32, a tiny weight that counts might be lost
  bool reached = true;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    fractions[axis] = exact::convert<double>(point[axis]) - cells[row * 3 + axis];
    reached &= fractions[axis] >= 0 && fractions[axis] <= 1;
  }
#pragma unroll
  for (int corner = 0; corner < CORNERS; ++corner) {
    const double weight = corner_weight(fractions, corner);
    const bool present = reached && table[corner * rows + row] >= 0 && weight > 0;
    indices[row * CORNERS + corner] = present ? table[corner * rows + row] : -1;
    own[corner] = present ? weight : 0, total = exact::add(total, own[corner]);
  }
  const double divisor = !is_finite(point, 3) ? not_a_number<double>() : total ? total : 1;
#pragma unroll
  for (int corner = 0; corner < CORNERS; ++corner) {
    weights[row * CORNERS + corner] = exact::convert<Real>(exact::divide(own[corner], divisor));
  }
}
