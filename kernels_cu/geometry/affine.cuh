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
