// A saved program: a source, which every later release reads, and a cache, which only its own build does.
#pragma once

#include "api/saved/container.hpp"
#include "api/saved/stamp.hpp"
#include "api/source.hpp"
#include "runtime/model_cache.hpp"

namespace ferrule {

struct SavedCache {
  Stamp stamp;
  /// Empty if another build made it.
  SavedWork work;
  /// Whether its choices come from exhaustive tuning.
  bool is_tuned = false;
};

/// Nothing is copied out of the file but kernels. Any flaw is an InputError that starts with `name`.
Source read_saved_program(const std::string& name, std::shared_ptr<MappedFile> file);

/// The source must have a cache.
void write_saved_program(const Source& source, const saved::Sink& sink);

}  // namespace ferrule
