// The principal axes of each point's neighbours. A thread serves a point, in float64.

struct Triple {
  double x, y, z;

  __device__ Triple operator+(Triple other) const { return {x + other.x, y + other.y, z + other.z}; }
  __device__ Triple operator-(Triple other) const { return {x - other.x, y - other.y, z - other.z}; }
  __device__ Triple operator*(Triple other) const { return {x * other.x, y * other.y, z * other.z}; }
  __device__ Triple operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
  __device__ Triple cross_terms() const { return {y * z, z * x, x * y}; }
  __device__ double sum() const { return x + y + z; }
};

// One row of a symmetric 3 x 3 matrix on its way to diagonal form.
struct Axis {
  double variance;
  double coupling;  // between the two other axes
  Triple direction;
};

template <class Real>
__device__ Triple point_at(const Real* points, i64 row) {
  const Real* point = points + 3 * row;
  return {exact::convert<double>(point[0]), exact::convert<double>(point[1]),
          exact::convert<double>(point[2])};
}

template <class Real>
__device__ void put(Real* out, i64 row, Triple value) {
  out[3 * row] = exact::convert<Real>(value.x), out[3 * row + 1] = exact::convert<Real>(value.y);
  out[3 * row + 2] = exact::convert<Real>(value.z);
}

// Jacobi's rotation, which uncouples p and q. It leaves the axes in the order for the next one.
__device__ inline void rotate(Axis& p, Axis& q, Axis& r) {
  constexpr double NEGLIGIBLE = 1e-40;  // of a matrix whose trace is 1
  const double gap = q.variance - p.variance, coupling = fabs(r.coupling) > NEGLIGIBLE ? 2 * r.coupling : 0;
  const double spread = fabs(gap) + sqrt(gap * gap + coupling * coupling) + NEGLIGIBLE * NEGLIGIBLE;
  const double tangent = (gap < 0 ? -coupling : coupling) / spread;
  const double cosine = 1 / sqrt(tangent * tangent + 1);
  const double sine = tangent * cosine, shift = tangent * r.coupling;
  const Axis new_p = {p.variance - shift, p.coupling * cosine + q.coupling * sine,
                      p.direction * cosine - q.direction * sine};
  p = {q.variance + shift, q.coupling * cosine - p.coupling * sine,
       p.direction * sine + q.direction * cosine};
  q = {r.variance, 0, r.direction};
  r = new_p;
}

__device__ inline void put_in_order(Axis& wider, Axis& thinner) {
  const Axis first = wider;
  if (first.variance < thinner.variance) wider = thinner, thinner = first;
}

// So that rounding does not decide which way a wall's normal faces.
__device__ inline double without_noise(double component) {
  return fabs(component) > 1.0 / (1ll << NORMAL_BITS) ? component : 0;
}

// To face the viewpoint; if that is NaN or edge-on, to face +z, else +y, else +x.
__device__ inline double sign_towards(Triple normal, Triple point, Triple viewpoint) {
  const double away = ((point - viewpoint) * normal).sum();
  if (fabs(away) > 0) return away > 0 ? -1 : 1;
  return (normal.z != 0 ? normal.z : normal.y != 0 ? normal.y : normal.x) < 0 ? -1 : 1;
}

template <class Real>
__global__ void estimate_normals(const Real* __restrict__ points, const int* __restrict__ neighbors,
                                 const i64* __restrict__ row_splits, i64 queries,
                                 const int* __restrict__ rows, Triple viewpoint, Real* eigenvalues,
                                 Real* normals) {
  const i64 query = thread_number();
  if (query >= queries) return;
  const i64 length = row_splits[query + 1] - row_splits[query];
  neighbors += row_splits[query];
  if (neighbors[0] < 0) return;  // a missing point, or an unused slot

  const Triple centre = point_at(points, rows[query]);
  Triple sums = {}, squares = {}, products = {};
  i64 count = 0;
  for (; count < length && neighbors[count] >= 0; ++count) {
    const Triple gap = point_at(points, neighbors[count]) - centre;
    sums = sums + gap, squares = squares + gap * gap, products = products + gap.cross_terms();
  }
  if (count < 3) return;
  const Triple mean = sums * (1.0 / count), variances = squares * (1.0 / count) - mean * mean;
  const double trace = variances.sum();
  const Triple diagonal = variances * (1 / trace);
  const Triple couplings = (products * (1.0 / count) - mean.cross_terms()) * (1 / trace);

  Axis p = {diagonal.x, couplings.x, {1, 0, 0}}, q = {diagonal.y, couplings.y, {0, 1, 0}};
  Axis r = {diagonal.z, couplings.z, {0, 0, 1}};
  for (int turn = 0; turn < 3 * JACOBI_SWEEPS; ++turn) rotate(p, q, r);
  put_in_order(p, q), put_in_order(q, r), put_in_order(p, q);
  const Triple shares = {fmax(p.variance, 0.0), fmax(q.variance, 0.0), fmax(r.variance, 0.0)};
  put(eigenvalues, rows[query], shares * trace);
  const Triple normal = {without_noise(r.direction.x), without_noise(r.direction.y),
                         without_noise(r.direction.z)};
  if (trace > 0) put(normals, rows[query], normal * sign_towards(normal, centre, viewpoint) + Triple{});
}
