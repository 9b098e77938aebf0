// Kernels for the simulator's own tests. One with a `bug` parameter is correct until that is true.

constexpr unsigned all_lanes = 0xFFFFFFFF;
constexpr int tile_size = 64;

__device__ __forceinline__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Each of these runs on blocks of `tile_size` threads, and `output` has one element for each thread.

extern "C" __global__ void missing_barrier(int* output, bool bug) {
    __shared__ int tile[tile_size];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = threadIdx.x;
    if (!bug) __syncthreads();
    output[global_index()] = tile[tile_size - 1 - threadIdx.x];
}

extern "C" __global__ void overwrite_while_read(int* output, bool bug) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 1;
    __syncthreads();
    output[global_index()] = total;
    if (!bug) __syncthreads();
    else __ballot_sync(all_lanes, true);
    if (threadIdx.x == 0) total = 2;
}

extern "C" __global__ void missing_syncwarp(int* output, bool bug) {
    __shared__ int tile[tile_size];
    tile[threadIdx.x] = threadIdx.x;
    unsigned own_half = threadIdx.x % warpSize < 16 ? 0x0000FFFF : 0xFFFF0000;
    __ballot_sync(all_lanes, true);
    __syncwarp(own_half);
    output[global_index()] = tile[threadIdx.x ^ (bug ? 16 : 1)];
}

extern "C" __global__ void divergent_barrier(int* output, bool bug) {
    if ((bug ? threadIdx.x : blockIdx.x) % 2) {
        __syncthreads();
        output[global_index()] = 1;
    } else {
        output[global_index()] = 0;
        __syncthreads();
    }
}

extern "C" __global__ void race_between_blocks(int* output, bool bug) {
    if (threadIdx.x != 0) return;
    if (bug) *output += 1;
    else atomicAdd(output, 1);
}

extern "C" __global__ void race_between_widths(int* output, bool bug) {
    if (global_index() == 1) output[0] = 1;
    reinterpret_cast<unsigned char*>(output)[global_index() + (bug ? 3 : 4)] = 2;
}

extern "C" __global__ void unmarked_flag(int* output, bool bug) {
    if (bug) *output = 1;
    else *static_cast<volatile int*>(output) = 1;
}

extern "C" __global__ void write_past_end(int* output, bool bug) {
    output[global_index() + bug] = 1;  // the line that the report names
}

extern "C" __global__ void volatile_read_before_start(const volatile int* output, bool bug) {
    if (output[global_index() - bug] == 1) __threadfence();
}

extern "C" __global__ void atomic_past_end(int* output, bool bug) {
    atomicOr(output + global_index() + bug, 1);
}

__device__ int sum_of(int2 pair) { return pair.x + pair.y; }

extern "C" __global__ void struct_argument_past_end(int* output, bool bug) {
    if (global_index() == 0) *output = sum_of(reinterpret_cast<int2*>(output)[tile_size - 1 + bug]);
}

extern "C" __global__ void index_past_static_shared(int* output, bool bug) {
    __shared__ int tile[tile_size];
    tile[threadIdx.x + bug] = 1;
    output[global_index()] = tile[threadIdx.x + bug];
}

extern "C" __global__ void index_past_dynamic_shared(int* output, bool bug) {
    extern __shared__ int tile[];
    tile[threadIdx.x + bug] = 1;
}

extern "C" __global__ void misaligned_vector(int* output, bool bug) {
    if (global_index() == 0) *reinterpret_cast<int4*>(output + (bug ? 2 : 4)) = make_int4(1, 2, 3, 4);
}

// With the bug, the second block would find what the first one left, or the reverse.
extern "C" __global__ void uninitialised_shared(int* output, bool bug) {
    __shared__ int count;
    if (threadIdx.x == 0 && !(bug && blockIdx.x == 1)) count = 0;
    __syncthreads();
    output[global_index()] = atomicAdd(&count, 1);
}

extern "C" __global__ void lane_never_arrives(int* output, bool bug) {
    if (threadIdx.x < 8) output[global_index()] = __shfl_sync(bug ? all_lanes : 0xFF, threadIdx.x, 0);
    __syncthreads();
}

extern "C" __global__ void lane_outside_own_mask(int* output, bool bug) {
    output[global_index()] = __any_sync(all_lanes >> bug, true);
}

extern "C" __global__ void nan_to_int(int* output, bool bug) {
    float ratio = output[global_index()] / 0.0f;
    if (bug || isfinite(ratio)) output[global_index()] = static_cast<int>(floorf(ratio));
}

extern "C" __global__ void divide_by_zero(int* output, bool bug) {
    output[global_index()] = 7 / (threadIdx.x + !bug);
}

extern "C" __global__ void shift_by_width(int* output, bool bug) {
    output[global_index()] = 1u << (threadIdx.x % warpSize + bug);
}

// ---- Launches and arguments

struct Affine {
    double scale;
    int offset;
};

template <class T>
__global__ void __launch_bounds__(tile_size)
    scale(const T* __restrict__ input, T factor, int size, T* output) {
    if (global_index() < size) output[global_index()] = __ldg(input + global_index()) * factor;
}

__global__ void apply_affine(Affine affine, const long long* optional, long long fallback, double* output) {
    *output = affine.scale * (optional ? *optional : fallback) + affine.offset;
}

struct Destination {
    int* values;
};

extern "C" __global__ void write_through_struct(Destination destination) {
    destination.values[global_index()] = global_index();
}

extern "C" __global__ void record_arrivals(int* count, int* arrivals) {
    arrivals[atomicAdd(count, 1)] = global_index();
}

// ---- Results that NumPy can check

extern "C" __global__ void exchange_in_warp(const int* input, long long* output) {
    int value = input[threadIdx.x];
    long long* row = output + threadIdx.x * 10;
    row[0] = __shfl_sync(all_lanes, value, 3, 8);
    row[1] = __shfl_up_sync(all_lanes, value, 2);
    row[2] = __shfl_down_sync(all_lanes, static_cast<double>(value), 2, 16);
    row[3] = __shfl_xor_sync(all_lanes, static_cast<long long>(value) << 32, 5) >> 32;
    row[4] = __ballot_sync(all_lanes, value % 2);
    row[5] = __match_any_sync(all_lanes, value);
    row[6] = __all_sync(all_lanes, value > 0) + 2 * __any_sync(all_lanes, value > 0);
    row[7] = __syncthreads_count(value % 2);
    row[8] = __syncthreads_or(value > 0);
    row[9] = __syncthreads_and(value > 0);
}

// Threads past the end return before the barriers and the shuffles, which is allowed.
template <class T, class Sum>
__global__ void sum_whole_warps(const T* input, int size, Sum* block_sums) {
    extern __shared__ __align__(16) unsigned char bytes[];
    Sum* warp_sums = reinterpret_cast<Sum*>(bytes);
    if (global_index() >= size) return;
    Sum sum = input[global_index()];
#pragma unroll
    for (int distance = warpSize / 2; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(all_lanes, sum, distance);
    }
    if (threadIdx.x % warpSize == 0) warp_sums[threadIdx.x / warpSize] = sum;
    int warps = __syncthreads_count(threadIdx.x % warpSize == 0);
    if (threadIdx.x != 0) return;
    for (int warp = 1; warp < warps; warp++) sum += warp_sums[warp];
    block_sums[blockIdx.x] = sum;
}

extern "C" __global__ void wait_for_last_thread(int* output) {
    __shared__ volatile int is_ready;
    if (threadIdx.x == 0) is_ready = 0;
    __syncthreads();
    if (threadIdx.x == blockDim.x - 1) is_ready = 1;
    while (!is_ready) {}
    output[global_index()] = 1;
}

// ---- Subnormals

template <class Real>
__global__ void plain_arithmetic(Real left, Real right, Real* output) {
    output[0] = left - right;
    output[1] = floor(-left);
    output[2] = left > right;
    output[3] = max(left, right);
}

extern "C" __global__ void ptx_arithmetic(float left, float right, float* output) {
    double wide;
    asm("sub.rn.f32 %0, %1, %2;" : "=f"(output[0]) : "f"(left), "f"(right));
    asm("cvt.rmi.f32.f32 %0, %1;" : "=f"(output[1]) : "f"(-left));
    asm("div.rn.f32 %0, %1, %2;" : "=f"(output[2]) : "f"(left), "f"(right));
    asm("max.f32 %0, %1, %2;"
        : "=f"(output[3])
        : "f"(left), "f"(right));
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(left));
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(output[4]) : "d"(wide * 2));
    output[5] = left + right;
}
