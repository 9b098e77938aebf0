// Z-order codes, and Hilbert codes from them by the state machine `steps`.

// 21 bits, with two zeros between each.
__device__ inline u64 every_third(u64 bits) {
  bits = (bits | bits << 32) & 0x1f00000000ffffull;
  bits = (bits | bits << 16) & 0x1f0000ff0000ffull;
  bits = (bits | bits << 8) & 0x100f00f00f00f00full;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3ull;
  return (bits | bits << 2) & 0x1249249249249249ull;
}

template <class Integer>
__global__ void curve_codes(const Integer* __restrict__ coords, i64 rows, i64 swaps,
                            const unsigned short* __restrict__ steps, i64 bits, i64* codes) {
  constexpr u32 STEP_MASK = (1 << CURVE_STEP_BITS) - 1;
  const i64 row = thread_number();
  if (row >= rows) return;
  u64 code = 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    code = code << 1 | every_third(coords[3 * row + (axis < 2 ? axis ^ swaps : axis)]);
  }
  if (steps) {  // a code's leading digits do not depend on later ones, so its end is padded to whole steps
    const int length = 3 * int(bits);
    const int padding = (CURVE_STEP_BITS - length % CURVE_STEP_BITS) % CURVE_STEP_BITS;
    const u64 old = code << padding;
    u32 state = code = 0;
    for (int shift = length + padding - CURVE_STEP_BITS; shift >= 0; shift -= CURVE_STEP_BITS) {
      const u32 step = steps[state | (u32(old >> shift) & STEP_MASK)];
      code = code << CURVE_STEP_BITS | (step & STEP_MASK), state = step & ~STEP_MASK;
    }
    code >>= padding;
  }
  codes[row] = code;
}
