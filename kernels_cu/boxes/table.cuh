// A column of the table of boxes that _types.py describes.
struct Box {
  const double* __restrict__ first;
  i64 stride;

  __device__ Box(const double* table, i64 boxes, i64 box) : first(table + box), stride(boxes) {}
  __device__ double operator[](int field) const { return first[field * stride]; }
};

// a * b + c * d, unfused as on the CPU.
__device__ inline double dot(double a, double b, double c, double d) {
  return exact::add(exact::multiply(a, b), exact::multiply(c, d));
}
