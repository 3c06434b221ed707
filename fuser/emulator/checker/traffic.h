// Joins the accesses of a warp's lanes into requests, and counts what the hardware would move for them.
#pragma once
#include <algorithm>

#include "machine.h"

enum class Route : u8 { global_read, global_write, shared };

// Lanes that make the same access in the same turns of their loops form one request.
struct LaneAccess {
  const void* site;
  u64 path, address;
  u32 bytes;
  Route route;
  u8 lane;
};

// Of the running warp, since it last waited.
static std::vector<LaneAccess> lane_accesses;

inline void note_access(const void* site, Route route, u64 address, u64 bytes) {
  lane_accesses.push_back({site, me->path, address, u32(bytes), route, u8(me->index % 32)});
}

// How many different pieces of `unit` bytes the accesses touch. They are in order of address.
static u64 count_pieces(const LaneAccess* first, const LaneAccess* last, u64 unit) {
  u64 count = 0, next = 0;
  for (; first != last; first++) {
    u64 start = std::max(next, first->address / unit), stop = (first->address + first->bytes + unit - 1) / unit;
    if (stop > start) count += stop - start, next = stop;
  }
  return count;
}

// Shared memory serves 128 bytes a phase: a whole warp, half of it for 8-byte accesses, a quarter for 16.
// A phase takes as many wavefronts as its busiest bank has different words.
static void count_wavefronts(const LaneAccess* first, const LaneAccess* last) {
  u32 lanes = first->bytes >= 16 ? 8 : first->bytes >= 8 ? 16 : 32;
  for (u32 phase = 0; phase < 32 / lanes; phase++) {
    u32 words[32] = {}, busiest = 0;
    u64 next = 0;
    for (const LaneAccess* access = first; access != last; access++)
      if (access->lane / lanes == phase)
        for (next = std::max(next, access->address / 4); next * 4 < access->address + access->bytes; next++)
          busiest = std::max(busiest, ++words[next % 32]);
    job->traffic.wavefronts += busiest;
    job->traffic.ideal_wavefronts += busiest > 0;
  }
}

static void count_request(const LaneAccess* first, const LaneAccess* last) {
  if (first->route == Route::shared) return count_wavefronts(first, last);
  Traffic& traffic = job->traffic;
  bool read = first->route == Route::global_read;
  (read ? traffic.read_sectors : traffic.written_sectors) += count_pieces(first, last, 32);
  (read ? traffic.ideal_read_sectors : traffic.ideal_written_sectors) += (count_pieces(first, last, 1) + 31) / 32;
}

static void count_requests() {
  auto same_request = [](const LaneAccess& a, const LaneAccess& b) {
    return a.site == b.site && a.path == b.path && a.route == b.route;
  };
  std::sort(lane_accesses.begin(), lane_accesses.end(), [](const LaneAccess& a, const LaneAccess& b) {
    if (a.site != b.site) return a.site < b.site;
    if (a.path != b.path) return a.path < b.path;
    return a.route != b.route ? a.route < b.route : a.address < b.address;
  });
  const LaneAccess *first = lane_accesses.data(), *end = first + lane_accesses.size();
  for (const LaneAccess* last = first; first != end; first = last) {
    while (last != end && same_request(*first, *last)) last++;
    count_request(first, last);
  }
  lane_accesses.clear();
}
