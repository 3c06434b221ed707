// Who last wrote and read each cell of some memory. Cells are as wide as the narrowest access so far.
#pragma once
#include <stdlib.h>

#include "machine.h"

constexpr u32 IN_FLIGHT = ~0u;  // the time of a fetch that has not been awaited
constexpr u32 NOBODY = ~0u;     // the thread of a `read_once`, which no write of the launch may meet

// The latest read, and the most distant one that is not ordered before it. A barrier that orders both orders all.
struct Readers {
  Stamp latest, distant;
};

// One T for each cell. It is allocated at the first use, and large ones take memory only where touched.
template <class T> struct Cells {
  T* at = nullptr;

  Cells() = default;
  Cells(Cells&& other) : at(other.at) { other.at = nullptr; }
  ~Cells() { free(at); }

  void allocate(u64 count) {
    at = (T*)calloc(count, sizeof(T));
    if (!at) out_of_memory();
  }
  void subdivide(u64 count, u64 parts) {
    if (!at) return;
    T* finer = (T*)calloc(count * parts, sizeof(T));
    if (!finer) out_of_memory();
    for (u64 cell = 0; cell < count; cell++)
      if (used(at[cell]))
        for (u64 part = 0; part < parts; part++) finer[cell * parts + part] = at[cell];
    free(at);
    at = finer;
  }
  static bool used(Stamp writer) { return writer.time; }
  static bool used(const Readers& readers) { return readers.latest.time; }
};

// Why an access may not happen: the earlier one that it meets, at which address.
struct Conflict {
  enum { none, blank, in_flight, write, read } with = none;
  Stamp access = {};
  u64 address = 0;
};

class Shadow {
 public:
  Shadow(u64 start, u64 stop) : base(start & ~15ull), bytes((stop - base + 15) & ~15ull) {}

  // Stamps before `since` belong to an earlier user of the memory. `blank` memory must have been written.
  [[gnu::always_inline]] Conflict read(u64 address, u64 size, u32 since, bool blank, u32 thread) {
    fit(address, size);
    if (!readers.at) readers.allocate(count());
    Conflict found;
    for (u64 cell = index(address), end = index(address + size); cell < end; cell++) {
      Stamp writer = writers.at ? writers.at[cell] : Stamp{};
      if (writer.time < since) {
        if (blank && !found.with) found = {Conflict::blank, writer, address_of(cell)};
      } else if (writer.time == IN_FLIGHT) {
        return {Conflict::in_flight, writer, address_of(cell)};
      } else if (thread == NOBODY ? writer.time >= launched : !ordered(writer)) {
        return {Conflict::write, writer, address_of(cell)};
      }
      Readers& held = readers.at[cell];
      if (!concurrent(held.distant, since)) held.distant = {};
      if (concurrent(held.latest, since) && (!held.distant.time || distance(held.latest) > distance(held.distant)))
        held.distant = held.latest;
      held.latest = {now, thread};
    }
    return found;
  }

  [[gnu::always_inline]] Conflict write(u64 address, u64 size, u32 since, u32 time) {
    fit(address, size);
    if (!writers.at) writers.allocate(count());
    for (u64 cell = index(address), end = index(address + size); cell < end; cell++) {
      Stamp& writer = writers.at[cell];
      if (writer.time == IN_FLIGHT) return {Conflict::in_flight, writer, address_of(cell)};
      if (concurrent(writer, since)) return {Conflict::write, writer, address_of(cell)};
      if (readers.at)
        for (Stamp reader : {readers.at[cell].latest, readers.at[cell].distant})
          if (concurrent(reader, since)) return {Conflict::read, reader, address_of(cell)};
      writer = {time, me->id};
    }
    return {};
  }

  // Gives an earlier write another time.
  void restamp(u64 address, u64 size, u32 time) {
    for (u64 cell = index(address), end = index(address + size); cell < end; cell++) writers.at[cell].time = time;
  }

  // The first address in [start, stop) that was never written, or `stop`.
  u64 first_unwritten(u64 start, u64 stop) const {
    if (!writers.at) return start;
    for (u64 cell = index(start); address_of(cell) < stop; cell++)
      if (!writers.at[cell].time) return address_of(cell) < start ? start : address_of(cell);
    return stop;
  }

  static inline u32 launched;  // the clock at the start of the launch

 private:
  static bool concurrent(Stamp access, u32 since) { return access.time >= since && !ordered(access); }
  u64 count() const { return bytes >> shift; }
  u64 index(u64 address) const { return (address - base) >> shift; }
  u64 address_of(u64 cell) const { return base + (cell << shift); }

  void fit(u64 address, u64 size) {
    if ((address | size) & ((1 << shift) - 1)) narrow(__builtin_ctzll(address | size));
  }
  [[gnu::cold]] void narrow(int to) {
    writers.subdivide(count(), 1 << (shift - to));
    readers.subdivide(count(), 1 << (shift - to));
    shift = to;
  }

  u64 base, bytes;
  int shift = 4;
  Cells<Stamp> writers;
  Cells<Readers> readers;
};
