// A block's tile of a matrix product, ROWS by COLUMNS, for numbers of the kind `Value`.
//
// The threads gather DEPTH steps of both operands into a stage of shared memory, while they multiply an
// earlier one of the STAGES. They, or for tensor cores their warps, form a grid of DOWN by ACROSS.
// The right operand has a line for each step. So has the left if LEFT_BY_STEP, and otherwise one for each
// row.

using Value = VALUE;
using Sum = SumOf<Value>;
constexpr int PIECE = Piece<Value>::SIZE;

// For tensor cores a line's pieces are shuffled, so that those of eight lines lie in different banks.
template <int LINES, int LENGTH>
struct Panel {
  static constexpr int PIECES = LENGTH / PIECE, SPAN = PIECES < 8 ? PIECES : 8, SIZE = LINES * PIECES;
  Piece<Value> pieces[SIZE];

  // A constant number of lines `further` on costs no arithmetic, since the shuffle repeats every eight.
  __device__ Piece<Value>& piece(u32 line, u32 place, u32 further = 0) {
    line += further % 8;
    const u32 shuffled = TENSOR_CORES ? place ^ (line / (8 / SPAN) % SPAN) : place;
    return (pieces + (line * PIECES + shuffled))[further / 8 * 8 * PIECES];
  }
  __device__ Value& value(u32 line, u32 place, u32 further = 0) {
    return piece(line, place / PIECE, further).values[place % PIECE];
  }
};

// A thread's share of the copying of some rows of an array to the lines of a panel.
template <class Target>
struct Gather {
  static constexpr int COPIES = (Target::SIZE + THREADS - 1) / THREADS,
                       LINES_APART = THREADS / Target::PIECES;
  int rows[COPIES];  // -1 gives zeros

  __device__ static u32 first_line() { return threadIdx.x % Target::SIZE / Target::PIECES; }

  // `row_of` takes a line, and the number of this thread's copy.
  template <class RowOf>
  __device__ void choose(RowOf row_of) {
#pragma unroll
    for (int copy = 0; copy < COPIES; ++copy) rows[copy] = row_of(first_line() + copy * LINES_APART, copy);
  }

  __device__ void begin(Target& panel, const Piece<Value>* array, u32 columns, u32 first_column) const {
    if (Target::SIZE < THREADS && threadIdx.x >= Target::SIZE) return;
    const u32 place = threadIdx.x % Target::PIECES, piece = first_column / PIECE + place,
              pieces = columns / PIECE;
    const char* first = (const char*)(array + min(piece, pieces - 1));
#pragma unroll
    for (int copy = 0; copy < COPIES; ++copy) {
      const char* source = first + u64(u32(max(rows[copy], 0))) * u32(columns * sizeof(Value));
      begin_copy(panel.piece(first_line(), place, copy * LINES_APART), source,
                 (rows[copy] >= 0) & (piece < pieces));
    }
  }
};

using Left = Panel<LEFT_BY_STEP ? DEPTH : ROWS, LEFT_BY_STEP ? ROWS : DEPTH>;
using Right = Panel<DEPTH, COLUMNS>;

struct Stage {
  Left left;
  Right right;
};

// `for_each` visits the sums of a thread, each with its row in two terms, as a panel takes it, and its
// column.
#if TENSOR_CORES
struct Tile {
  static constexpr int OWN_ROWS = ROWS / DOWN, OWN_COLUMNS = COLUMNS / ACROSS;
  float sums[OWN_ROWS / 16][OWN_COLUMNS / 8][4] = {};

  __device__ static u32 first_row() { return threadIdx.x / WARP / ACROSS * OWN_ROWS; }
  __device__ static u32 first_column() { return threadIdx.x / WARP % ACROSS * OWN_COLUMNS; }

  __device__ static Fragments rounded(Fragments found) {
    if constexpr (sizeof(Value) == 4) {
#pragma unroll
      for (u32& word : found.words) word = round_to_tensor_float(word);
    }
    return found;
  }

  // Sixteen places of two pieces' worth of lines: the near lines' two halves, and then the far ones'.
  template <class ByStep>
  __device__ static Fragments across_lines(ByStep& panel, u32 step, u32 place) {
    const u32 lane = lane_number();
    if constexpr (sizeof(Value) == 2) {
      return load_matrices<true>(&panel.piece(lane % 8 + lane / 16 * 8, place / 8 + lane / 8 % 2, step));
    } else {
      Fragments found;
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        found.words[part] =
            bits_of(widen(panel.value(lane % 4, place + lane / 4 + part % 2 * 8, step + part / 2 * 4)));
      }
      return found;
    }
  }

  __device__ void multiply(Stage& stage) {
#pragma unroll
    for (int step = 0; step < DEPTH; step += 2 * PIECE) {
      Fragments lefts[OWN_ROWS / 16];
#pragma unroll
      for (int down = 0; down < OWN_ROWS / 16; ++down) {
        const u32 lane = lane_number();
        lefts[down] =
            rounded(LEFT_BY_STEP ? across_lines(stage.left, step, first_row() + down * 16)
                                 : load_matrices<false>(&stage.left.piece(
                                       first_row() + lane % 16, step / PIECE + lane / 16, down * 16)));
      }
#pragma unroll
      for (int across = 0; across < OWN_COLUMNS / 16; ++across) {
        const Fragments right = rounded(across_lines(stage.right, step, first_column() + across * 16));
#pragma unroll
        for (int part = 0; part < OWN_ROWS / 8; ++part) {
          const int down = part / 2, half = part % 2;
          warp_multiply(Value(), lefts[down], right.words[half], right.words[half + 2],
                        sums[down][2 * across + half]);
        }
      }
    }
  }

  template <class Visit>
  __device__ void for_each(Visit visit) {
    const u32 row = first_row() + threadIdx.x % WARP / 4, column = first_column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int own = 0; own < OWN_ROWS * OWN_COLUMNS / WARP; ++own) {
      const int down = own / 4 % (OWN_ROWS / 16), across = own / 4 / (OWN_ROWS / 16), part = own % 4;
      visit(row, down * 16 + part / 2 * 8, (column + across * 8) | part % 2, sums[down][across][part]);
    }
  }
};
#else
// A thread has squares of one piece by one piece, so that every load from the stage is a whole piece.
struct Tile {
  static constexpr int SQUARES_DOWN = ROWS / DOWN / PIECE, SQUARES_ACROSS = COLUMNS / ACROSS / PIECE;
  Sum sums[SQUARES_DOWN * PIECE][SQUARES_ACROSS * PIECE] = {};

  __device__ static u32 row(int own) {
    return (threadIdx.x / ACROSS + own / PIECE * DOWN) * PIECE + own % PIECE;
  }
  __device__ static u32 column(int own) {
    return (threadIdx.x % ACROSS + own / PIECE * ACROSS) * PIECE + own % PIECE;
  }

  __device__ void multiply(Stage& stage) {
#pragma unroll
    for (int first = 0; first < DEPTH; first += PIECE) {
      Piece<Value> lefts[SQUARES_DOWN * PIECE];
#pragma unroll
      for (int own = 0; own < SQUARES_DOWN * PIECE; ++own) {
        lefts[own] = LEFT_BY_STEP ? stage.left.piece(first + own % PIECE, row(own) / PIECE)
                                  : stage.left.piece(row(own), first / PIECE);
      }
#pragma unroll
      for (int part = 0; part < PIECE * SQUARES_ACROSS; ++part) {
        const int step = part / SQUARES_ACROSS, across = part % SQUARES_ACROSS * PIECE;
        const Piece<Value> right = stage.right.piece(first + step, column(across) / PIECE);
#pragma unroll
        for (int item = 0; item < SQUARES_DOWN * PIECE * PIECE; ++item) {
          const int own = item / PIECE, place = item % PIECE;
          const Value left =
              LEFT_BY_STEP ? lefts[own / PIECE * PIECE + step].values[own % PIECE] : lefts[own].values[step];
          sums[own][across + place] += left * right.values[place];
        }
      }
    }
  }

  template <class Visit>
  __device__ void for_each(Visit visit) {
    constexpr int WIDTH = SQUARES_ACROSS * PIECE;
#pragma unroll
    for (int own = 0; own < SQUARES_DOWN * PIECE * WIDTH; ++own) {
      visit(row(own / WIDTH), 0, column(own % WIDTH), sums[own / WIDTH][own % WIDTH]);
    }
  }
};
#endif

// Add the products of `count` stages to a tile. A call of `fetch` begins to fill each.
template <class Fetch>
__device__ void multiply_stages(Tile& tile, Stage* stages, int count, Fetch fetch) {
  Stage* filled = stages;
  for (int turn = 1 - STAGES; turn < count; ++turn) {
    if (turn >= 0) await_copies<STAGES - 2>();
    __syncthreads();
    if (turn + STAGES - 1 < count) fetch(*filled);
    close_copies();
    filled = filled == stages + STAGES - 1 ? stages : filled + 1;  // which is the oldest
    if (turn >= 0) tile.multiply(*filled);
  }
}
