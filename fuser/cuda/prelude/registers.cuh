template <int BYTES> struct Unsigned;
template <> struct Unsigned<1> { typedef u8 type; };
template <> struct Unsigned<2> { typedef u16 type; };
template <> struct Unsigned<4> { typedef u32 type; };
template <> struct Unsigned<8> { typedef u64 type; };

// N elements in 32-bit registers. Once loops are unrolled, every position is a constant.
template <class T, int N> struct Packed {
  typedef typename Unsigned<sizeof(T)>::type Bits;
  static constexpr int BYTES = sizeof(T), WORDS = (N * BYTES + 3) / 4;
  u32 word[WORDS] = {};

  DEVICE T operator[](int i) const {
    if constexpr (BYTES == 8) return bit_cast<T>(u64(word[2 * i + 1]) << 32 | word[2 * i]);
    else return bit_cast<T>(Bits(word[i * BYTES / 4] >> i * BYTES % 4 * 8));
  }
  DEVICE void set(int i, T value) {
    Bits bits = bit_cast<Bits>(value);
    if constexpr (BYTES == 8) word[2 * i] = u32(bits), word[2 * i + 1] = u32(bits >> 32);
    else {
      int shift = i * BYTES % 4 * 8;
      word[i * BYTES / 4] = (word[i * BYTES / 4] & ~(u32(Bits(~0u)) << shift)) | u32(bits) << shift;
    }
  }
  template <int W> DEVICE Words<W> words(int i) const {
    Words<W> some;
#pragma unroll
    for (int w = 0; w < W; w++) some.at[w] = word[i * BYTES / 4 + w];
    return some;
  }
  template <int W> DEVICE void put(int i, Words<W> some) {
#pragma unroll
    for (int w = 0; w < W; w++) word[i * BYTES / 4 + w] = some.at[w];
  }
};

template <int W, class T> DEVICE Words<W>* wide(T* element) { return (Words<W>*)element; }
template <int W, class T> DEVICE const Words<W>* wide(const T* element) { return (const Words<W>*)element; }

template <class T, class Move> DEVICE T by_words(T value, Move move) {
  Packed<T, 1> held;
  held.set(0, value);
#pragma unroll
  for (int w = 0; w < held.WORDS; w++) held.word[w] = move(held.word[w]);
  return held[0];
}
template <class T> DEVICE T shuffle(T value, int lane) { return by_words(value, [=](u32 w) { return shuffle_word(w, lane); }); }
template <class T> DEVICE T shuffle_xor(T value, int mask) { return by_words(value, [=](u32 w) { return shuffle_word_xor(w, mask); }); }

// Of all 32 lanes.
template <class = void> DEVICE i32 warp_maximum(i32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0u, value);
#else
  for (int mask = 16; mask; mask /= 2) {
    i32 other = shuffle_xor(value, mask);
    value = other > value ? other : value;
  }
  return value;
#endif
}
template <class = void> DEVICE float warp_maximum(float value) {  // as integers in the same order, with NaN on top
  i32 bits = value != value ? 0x7fffffff : bit_cast<i32>(value);
  bits = warp_maximum(bits ^ (bits >> 31 & 0x7fffffff));
  return bit_cast<float>(bits ^ (bits >> 31 & 0x7fffffff));
}
template <class = void> DEVICE i32 warp_minimum(i32 value) { return ~warp_maximum(~value); }
template <class = void> DEVICE float warp_minimum(float value) { return -warp_maximum(-value); }

template <class T> DEVICE void send(T* slots, int at, int rank, T value) { *peer(slots + at, rank) = value; }

// W words between registers and aligned memory.
template <int W, class T, int N, class I> DEVICE void load_words(Packed<T, N>& to, int at, const T* from, I i) { to.put(at, *wide<W>(from + i)); }
template <int W, class T, int N, class I> DEVICE void load_words_once(Packed<T, N>& to, int at, const T* from, I i) { to.put(at, read_once(wide<W>(from + i))); }
template <int W, class T, int N, class I> DEVICE void store_words(T* to, I i, const Packed<T, N>& from, int at) { *wide<W>(to + i) = from.template words<W>(at); }
template <int W, class T, class I> DEVICE void fetch_words(T* to, int at, const T* from, I i) { fetch(wide<W>(to + at), wide<W>(from + i)); }

// to[at + n] = from[shift + n] for n < COUNT, where shift < LIMIT need not be a constant.
template <int COUNT, int LIMIT, class T, int N, int M> DEVICE void realign(Packed<T, N>& to, int at, Packed<T, M> from, int shift) {
  int bytes = shift * sizeof(T);
#pragma unroll
  for (int step = LIMIT * sizeof(T) / 8; step; step /= 2) {
#pragma unroll
    for (int w = 0; w + step < from.WORDS; w++) from.word[w] = bytes & 4 * step ? from.word[w + step] : from.word[w];
  }
#pragma unroll
  for (int w = 0; w < COUNT * sizeof(T) / 4; w++)
    to.word[at * sizeof(T) / 4 + w] = sizeof(T) < 4 ? funnel(from.word[w], from.word[w + 1], bytes % 4 * 8) : from.word[w];
}

template <int N> DEVICE void narrow(Packed<bf16, N>& to, const Packed<float, N>& from) {
#pragma unroll
  for (int w = 0; w < N / 2; w++) to.word[w] = pair_bf16(from[2 * w], from[2 * w + 1]);
}
template <int N> DEVICE void narrow(Packed<f16, N>& to, const Packed<float, N>& from) {
#pragma unroll
  for (int w = 0; w < N / 2; w++) to.word[w] = pair_f16(from[2 * w], from[2 * w + 1]);
}
template <class T, int N> DEVICE void repack(Packed<T, N>& held) {
#pragma unroll
  for (int w = 0; w < held.WORDS; w++) forget(held.word[w]);
}

// Division of an index that is proved not to be negative.
template <class T> DEVICE T over(T a, T b) { return typename Unsigned<sizeof(T)>::type(a) / b; }
template <class T> DEVICE T modulo(T a, T b) { return typename Unsigned<sizeof(T)>::type(a) % b; }
