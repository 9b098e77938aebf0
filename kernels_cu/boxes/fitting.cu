// Each cluster's rectangle of least area, with a block for each cluster.
//
// The block wraps the convex hull an edge at a time, and measures all the points along each edge. That takes
// the points times the hull's vertices, of which a real cluster has a few dozen.

// An edge must give this much less area than an earlier one, so that rounding does not choose between equals.
constexpr double CLEAR_GAIN = 1e-9;

struct Vector { double x, y; };
struct Range { double low, high; };

__device__ inline Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y}; }
__device__ inline double along(Vector a, Vector b) { return dot(a.x, b.x, a.y, b.y); }
__device__ inline double across(Vector a, Vector b) { return dot(a.x, b.y, -a.y, b.x); }

// Combine the threads' values in a fixed order, and give every thread the result.
template <class T, class Combine>
__device__ T block_combine(T value, Combine combine) {
  __shared__ T values[BLOCK];
  __syncthreads();  // a previous call may still be reading
  values[threadIdx.x] = value;
  for (u32 half = blockDim.x / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
  }
  __syncthreads();
  return values[0];
}

template <class Real>
struct Cluster {
  const Real* points;
  i64 columns;
  const int* members;
  i64 count;

  // Fold the finite points, as seen from above and with their z.
  template <class T, class Measure, class Combine>
  __device__ T fold(T total, Measure measure, Combine combine) const {
    for (i64 place = threadIdx.x; place < count; place += blockDim.x) {
      const Real* point = points + members[place] * columns;
      if (!is_finite(point, 3)) continue;
      const Vector plan = {exact::convert<double>(point[0]), exact::convert<double>(point[1])};
      total = combine(total, measure(plan, exact::convert<double>(point[2])));
    }
    return block_combine(total, combine);
  }

  template <class Measure>
  __device__ Range range(Measure measure) const {
    return fold(
        Range{infinity<double>(), -infinity<double>()},
        [&](Vector plan, double z) { return Range{measure(plan, z), measure(plan, z)}; },
        [](Range a, Range b) { return Range{min(a.low, b.low), max(a.high, b.high)}; });
  }

  __device__ Range ahead(Vector origin, Vector heading) const {
    return range([=](Vector plan, double) { return along(heading, plan - origin); });
  }

  __device__ Range aside(Vector origin, Vector heading) const {
    return range([=](Vector plan, double) { return across(heading, plan - origin); });
  }

  // The point that `prefers` puts before all others.
  template <class Prefers>
  __device__ Vector best(Vector start, Prefers prefers) const {
    return fold(start, [](Vector plan, double) { return plan; },
                [=](Vector a, Vector b) { return prefers(b, a) ? b : a; });
  }

  // The longer side's, from the edge along which the rectangle is least.
  __device__ double heading(Vector first) const {
    Vector vertex = first, side = {1, 0};
    double least = infinity<double>();
    for (i64 edges = 0; edges < count; ++edges) {
      const Vector next = best(vertex, [=](Vector a, Vector b) {  // the most clockwise, and then the farthest
        const double turn = across(a - vertex, b - vertex);
        return turn > 0 || (turn == 0 && along(a - vertex, a - vertex) > along(b - vertex, b - vertex));
      });
      const Vector edge = next - vertex;
      const Range lengths = ahead(vertex, edge), widths = aside(vertex, edge);
      const double length = lengths.high - lengths.low, width = widths.high - widths.low;
      const double area = length * width / along(edge, edge);
      if (area < least * (1 - CLEAR_GAIN)) {
        least = area, side = length >= width ? edge : Vector{-edge.y, edge.x};
      }
      vertex = next;
      if (vertex.x == first.x && vertex.y == first.y) break;
    }
    return side.x != 0 ? arctangent(side.y / side.x, 1) + 0.0 : PI / 2;
  }
};

template <class Real>
__device__ Real rounded_up(double size) {
  const Real rounded = exact::convert<Real>(size);
  return exact::convert<double>(rounded) < size ? real_of(BitsOf<Real>(bits_of(rounded) + 1)) : rounded;
}

// `out` starts as NaN. The sizes are taken about the centre as it is stored, so that no point is left out.
template <class Real>
__global__ void fit_boxes(const Real* __restrict__ points, i64 columns, const int* __restrict__ order,
                          const i64* __restrict__ row_splits, Real* out) {
  const i64 start = row_splits[blockIdx.x];
  const Cluster<Real> cluster = {points, columns, order + start, row_splits[blockIdx.x + 1] - start};
  const Range heights = cluster.range([](Vector, double z) { return z; });
  if (heights.low > heights.high) return;
  const Vector first = cluster.best({infinity<double>(), 0}, [](Vector a, Vector b) {
    return a.x < b.x || (a.x == b.x && a.y < b.y);
  });
  const Real heading = exact::convert<Real>(cluster.heading(first));
  const Vector turn = {cos(exact::convert<double>(heading)), sin(exact::convert<double>(heading))};
  Range lengths = cluster.ahead(first, turn), widths = cluster.aside(first, turn);
  const double ahead = lengths.low / 2 + lengths.high / 2, aside = widths.low / 2 + widths.high / 2;
  const Real x = exact::convert<Real>(first.x + dot(ahead, turn.x, -aside, turn.y));
  const Real y = exact::convert<Real>(first.y + dot(ahead, turn.y, aside, turn.x));
  const Real z = exact::convert<Real>(heights.low / 2 + heights.high / 2);
  const Vector centre = {exact::convert<double>(x), exact::convert<double>(y)};
  lengths = cluster.ahead(centre, turn), widths = cluster.aside(centre, turn);
  if (threadIdx.x) return;
  const double length = 2 * max(lengths.high, -lengths.low), width = 2 * max(widths.high, -widths.low);
  const double slack = turn.y != 0 ? (length + width) * 0x1p-50 : 0, middle = exact::convert<double>(z);
  Real* box = out + 7 * i64(blockIdx.x);
  box[0] = x, box[1] = y, box[2] = z, box[6] = heading;
  box[3] = rounded_up<Real>(max(length, width) + slack), box[4] = rounded_up<Real>(width + slack);
  box[5] = rounded_up<Real>(2 * max(heights.high - middle, middle - heights.low));
}
